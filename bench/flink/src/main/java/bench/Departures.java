package bench;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.BoundedOutOfOrdernessWatermarks;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/**
 * examples/departures. Arguments: PARALLELISM INPUT OUTPUT LAG_MINUTES MODE.
 *
 * <p>The mode {@code exact} has one reader and a watermark after every row, so that the same rows are late in every
 * run. {@code fast} has Flink's periodic watermarks and a combiner, and gives the same answer when no row is late.
 */
public final class Departures {
    static final long HOUR = 3_600_000;
    private static final TypeInformation<Delays> DELAYS = Types.POJO(Delays.class);

    public static void main(String[] args) throws Exception {
        int parallelism = Integer.parseInt(args[0]);
        Duration lag = Duration.ofMinutes(Long.parseLong(args[3]));
        boolean exact = args[4].equals("exact");
        int readers = exact ? 1 : parallelism;
        WatermarkStrategy<Delays> watermarks =
                exact ? context -> new AfterEveryRow(lag) : WatermarkStrategy.forBoundedOutOfOrderness(lag);

        StreamExecutionEnvironment env = Jobs.environment(parallelism);
        DataStream<Delays> flights = Jobs.lines(env, args[1])
                .setParallelism(readers)
                .flatMap(new Parser(), DELAYS)
                .setParallelism(readers)
                .assignTimestampsAndWatermarks(watermarks.withTimestampAssigner((flight, previous) -> flight.scheduled))
                .setParallelism(readers);
        if (!exact) {
            flights = flights.transform("combine", DELAYS, new Combiner());
        }
        OutputTag<Delays> late = new OutputTag<>("late", DELAYS);
        SingleOutputStreamOperator<Delays> hourly = flights.keyBy(flight -> flight.origin, Types.STRING)
                .window(TumblingEventTimeWindows.of(Duration.ofMillis(HOUR)))
                .sideOutputLateData(late)
                .aggregate(new Sum(), DELAYS, DELAYS);
        hourly.map(Delays::hourlyLine).sinkTo(Jobs.sink(args[2] + "/hourly"));
        hourly.getSideOutput(late).map(Delays::lateLine).sinkTo(Jobs.sink(args[2] + "/late"));
        Jobs.execute(env);
    }

    static final class Parser implements FlatMapFunction<String, Delays> {
        private transient Delays reused;

        @Override
        public void flatMap(String line, Collector<Delays> out) {
            if (reused == null) {
                reused = new Delays();
            }
            if (!line.startsWith("scheduled")) {
                reused.parse(line);
                out.collect(reused);
            }
        }
    }

    static final class AfterEveryRow extends BoundedOutOfOrdernessWatermarks<Delays> {
        AfterEveryRow(Duration lag) {
            super(lag);
        }

        @Override
        public void onEvent(Delays flight, long timestamp, WatermarkOutput output) {
            super.onEvent(flight, timestamp, output);
            onPeriodicEmit(output);
        }
    }

    /** Sums flights before the shuffle. Sums leave ahead of each watermark, so only single flights can be late. */
    static final class Combiner extends AbstractStreamOperator<Delays>
            implements OneInputStreamOperator<Delays, Delays>, BoundedOneInput {
        private record Key(String origin, long hour) {}

        private final Map<Key, Delays> sums = new HashMap<>();
        private long watermark = Long.MIN_VALUE;

        @Override
        public void processElement(StreamRecord<Delays> record) {
            Delays flight = record.getValue();
            long hour = flight.hour();
            if (hour + HOUR - 1 <= watermark) {
                output.collect(record);
            } else {
                sums.computeIfAbsent(new Key(flight.origin, hour), key -> new Delays()).add(flight);
            }
        }

        @Override
        public void processWatermark(Watermark mark) throws Exception {
            flush();
            watermark = mark.getTimestamp();
            super.processWatermark(mark);
        }

        @Override
        public void endInput() {
            flush();
        }

        private void flush() {
            sums.values().forEach(sum -> output.collect(new StreamRecord<>(sum, sum.scheduled)));
            sums.clear();
        }
    }

    static final class Sum implements AggregateFunction<Delays, Delays, Delays> {
        @Override
        public Delays createAccumulator() {
            return new Delays();
        }

        @Override
        public Delays add(Delays flights, Delays sum) {
            return sum.add(flights);
        }

        @Override
        public Delays merge(Delays a, Delays b) {
            return a.add(b);
        }

        @Override
        public Delays getResult(Delays sum) {
            return sum;
        }
    }
}
