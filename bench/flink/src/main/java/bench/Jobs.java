package bench;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** The tuning, source and sink that the jobs share. */
public final class Jobs {
    private Jobs() {}

    static StreamExecutionEnvironment environment(int parallelism) {
        return environment(parallelism, new Configuration());
    }

    /** {@code settings} are added to the shared ones, or replace them. */
    public static StreamExecutionEnvironment environment(int parallelism, Configuration settings) {
        Configuration config = new Configuration();
        config.setString("state.backend.type", "hashmap");
        config.setString("pipeline.object-reuse", "true");
        // Fails the job if any type would fall back to Kryo.
        config.setString("pipeline.generic-types", "false");
        config.setString("taskmanager.memory.segment-size", "256kb");
        config.setString("taskmanager.memory.network.min", "128mb");
        config.setString("taskmanager.memory.network.max", "128mb");
        config.addAll(settings);
        return StreamExecutionEnvironment.createLocalEnvironment(parallelism, config);
    }

    /** Each file goes whole to one reader. */
    public static DataStreamSource<String> lines(StreamExecutionEnvironment env, String input) {
        FileSource<String> files = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(input)).build();
        return env.fromSource(files, WatermarkStrategy.noWatermarks(), "lines");
    }

    static FileSink<String> sink(String folder) {
        return FileSink.forRowFormat(new Path(folder), new SimpleStringEncoder<String>())
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .build();
    }

    static void execute(StreamExecutionEnvironment env) throws Exception {
        System.out.println("net-runtime-ms " + env.execute().getNetRuntime());
        // The output is committed. An orderly shutdown would only add to Flink's whole-process time.
        System.exit(0);
    }
}
