package bench;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** KafkaDelays PARALLELISM BROKERS INPUT OUTPUT: departures as JSON, to their delays as JSON, until it is killed. */
public final class KafkaDelays {
    public static final class Departure {
        public long id;
        public long sent;
        public String carrier;
        public String origin;
        public String dest;
        public long delay;
    }

    public static final class Delay {
        public long id;
        public long sent;
        public String route;
        public boolean late;
    }

    private static final ObjectReader READER = new ObjectMapper().readerFor(Departure.class);
    private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Delay.class);

    private static final class Read extends AbstractDeserializationSchema<Departure> {
        @Override
        public Departure deserialize(byte[] value) throws IOException {
            return READER.readValue(value);
        }
    }

    private static final class Write implements SerializationSchema<Delay> {
        @Override
        public byte[] serialize(Delay delay) {
            try {
                return WRITER.writeValueAsBytes(delay);
            } catch (JsonProcessingException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    private static Delay delay(Departure departure) {
        Delay delay = new Delay();
        delay.id = departure.id;
        delay.sent = departure.sent;
        delay.route = departure.carrier + " " + departure.origin + "-" + departure.dest;
        delay.late = departure.delay > 15;
        return delay;
    }

    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = Jobs.environment(Integer.parseInt(args[0]));
        env.enableCheckpointing(1000);
        KafkaSource<Departure> source = KafkaSource.<Departure>builder()
                .setBootstrapServers(args[1])
                .setTopics(args[2])
                .setGroupId(args[3])
                .setProperty("max.poll.records", "5000")
                .setValueOnlyDeserializer(new Read())
                .build();
        KafkaSink<Delay> sink = KafkaSink.<Delay>builder()
                .setBootstrapServers(args[1])
                .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
                // The defaults make small requests, which cost far more CPU.
                .setProperty("batch.size", "262144")
                .setProperty("linger.ms", "2")
                .setRecordSerializer(KafkaRecordSerializationSchema.<Delay>builder()
                        .setTopic(args[3])
                        .setValueSerializationSchema(new Write())
                        .build())
                .build();
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "departures").map(KafkaDelays::delay).sinkTo(sink);
        Jobs.execute(env);
    }
}
