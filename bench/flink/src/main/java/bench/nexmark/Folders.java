package bench.nexmark;

import bench.Jobs;
import java.io.Serializable;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;

/** Where the queries read and write. */
record Folders(StreamExecutionEnvironment env, String input, String output) {
    static final long DAY = 86_400_000;
    private static final Duration LAG = Duration.ofSeconds(4);

    /** Gives null for a row that the query does not want. */
    interface Parser<T> extends Serializable {
        T parse(Row row);
    }

    /** The two inputs of a join. */
    record Sides<L, R>(DataStream<L> left, DataStream<R> right) {}

    <T> DataStream<T> read(boolean timed, TypeInformation<T> type, Parser<T> parser) {
        return lines(timed).transform("parse", type, new Parse<>(null, null, parser));
    }

    <L, R> Sides<L, R> read(
            boolean timed, TypeInformation<L> leftType, Parser<L> left, TypeInformation<R> rightType, Parser<R> right) {
        OutputTag<L> tag = new OutputTag<>("left", leftType);
        SingleOutputStreamOperator<R> parsed =
                lines(timed).transform("parse", rightType, new Parse<>(tag, left, right));
        return new Sides<>(parsed.getSideOutput(tag), parsed);
    }

    <T> void write(DataStream<T> records, Csv.Format<T> format) {
        BulkWriter.Factory<T> writers = file -> new Csv<>(file, format);
        records.sinkTo(FileSink.forBulkFormat(new Path(output), writers)
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .build());
    }

    private DataStream<String> lines(boolean timed) {
        DataStream<String> lines = Jobs.lines(env, input);
        if (!timed) {
            return lines;
        }
        WatermarkStrategy<String> watermarks = WatermarkStrategy.forBoundedOutOfOrderness(LAG);
        return lines.assignTimestampsAndWatermarks(watermarks.withTimestampAssigner((line, previous) -> timeOf(line)));
    }

    /** The header counts as 1970, and no parser takes it. */
    private static long timeOf(String line) {
        long time = 0;
        if (line.charAt(0) != 'k') {
            char digit;
            for (int at = line.indexOf(',') + 1; (digit = line.charAt(at)) != ','; at++) {
                time = time * 10 + digit - '0';
            }
        }
        return time;
    }

    private static final class Parse<L, R> extends AbstractStreamOperator<R>
            implements OneInputStreamOperator<String, R> {
        private final OutputTag<L> tag;
        private final Parser<L> left;
        private final Parser<R> right;
        private transient Row row;

        Parse(OutputTag<L> tag, Parser<L> left, Parser<R> right) {
            this.tag = tag;
            this.left = left;
            this.right = right;
        }

        @Override
        public void open() {
            row = new Row();
        }

        @Override
        public void processElement(StreamRecord<String> line) {
            R main = right.parse(row.of(line.getValue(), line.getTimestamp()));
            if (main != null) {
                output.collect(line.replace(main));
            } else if (left != null) {
                L side = left.parse(row);
                if (side != null) {
                    output.collect(tag, line.replace(side));
                }
            }
        }
    }
}
