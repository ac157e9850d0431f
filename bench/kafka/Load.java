import java.time.Duration;
import java.util.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * Writes the Kafka benchmark's departures, and reads what an engine makes of them.
 *
 * <pre>
 * Load BROKERS fill INPUT COUNT
 * Load BROKERS latency INPUT OUTPUT FIRST-ID RATE WARM-UP-SECONDS SECONDS    prints the median and p99 in ms
 * Load BROKERS check OUTPUT COUNT                                            fails unless each result is there once
 * </pre>
 */
public final class Load {
    private static final String[] CARRIERS = {"UA", "AA", "B6", "DL", "EV"};
    private static final String[] ORIGINS = {"EWR", "JFK", "LGA"};
    private static final String[] DESTINATIONS = {"IAH", "MIA", "ATL", "ORD", "FLL", "IAD", "MCO"};

    public static void main(String[] args) throws Exception {
        switch (args[1]) {
            case "fill" -> fill(args[0], args[2], Integer.parseInt(args[3]));
            case "check" -> check(args[0], args[2], Integer.parseInt(args[3]));
            default -> latency(args[0], args[2], args[3], Arrays.stream(args, 4, 8).mapToInt(Integer::parseInt).toArray());
        }
    }

    private static int delay(int id) {
        return id % 89 - 20;
    }

    private static String departure(int id, long sent) {
        return "{\"id\":" + id + ",\"sent\":" + sent + ",\"carrier\":\"" + CARRIERS[id % 5] + "\",\"origin\":\""
                + ORIGINS[id % 3] + "\",\"dest\":\"" + DESTINATIONS[id % 7] + "\",\"delay\":" + delay(id) + "}";
    }

    private static String result(int id, long sent) {
        return "{\"id\":" + id + ",\"sent\":" + sent + ",\"route\":\"" + CARRIERS[id % 5] + " " + ORIGINS[id % 3] + "-"
                + DESTINATIONS[id % 7] + "\",\"late\":" + (delay(id) > 15) + "}";
    }

    private static long member(String json, String name) {
        int start = json.indexOf(name) + name.length() + 2;
        return Long.parseLong(json, start, json.indexOf(',', start), 10);
    }

    private static KafkaProducer<String, String> producer(String brokers, int linger) {
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "linger.ms", linger, "batch.size", 65_536);
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    private static KafkaConsumer<String, String> consumer(String brokers, String topic) {
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "max.poll.records", 10_000);
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.assign(consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList());
        return consumer;
    }

    private static void fill(String brokers, String topic, int count) {
        try (var producer = producer(brokers, 20)) {
            int partitions = producer.partitionsFor(topic).size();
            for (int id = 0; id < count; id++) {
                producer.send(new ProducerRecord<>(topic, id % partitions, null, departure(id, 1_357_035_300_000L + id)));
            }
        }
    }

    private static void check(String brokers, String topic, int count) {
        var consumer = consumer(brokers, topic);
        consumer.seekToBeginning(List.of());
        long written = consumer.endOffsets(consumer.assignment()).values().stream().mapToLong(it -> it).sum();
        if (written != count) throw new IllegalStateException(written + " results in place of " + count);
        BitSet seen = new BitSet();
        for (int read = 0; read < count; ) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                int id = (int) member(record.value(), "id");
                if (id >= count || seen.get(id) || !record.value().equals(result(id, member(record.value(), "sent")))) {
                    throw new IllegalStateException("wrong or repeated: " + record.value());
                }
                seen.set(id);
                read++;
            }
        }
    }

    /** From when a departure was due to be sent until its result is read, so that a stalled sender hides nothing. */
    private static void latency(String brokers, String input, String output, int[] numbers) {
        int first = numbers[0], rate = numbers[1], warmUp = rate * numbers[2], count = warmUp + rate * numbers[3];
        var consumer = consumer(brokers, output);
        consumer.seekToEnd(List.of());
        consumer.assignment().forEach(consumer::position);
        new Thread(() -> {
            try (var producer = producer(brokers, 1)) {
                int partitions = producer.partitionsFor(input).size();
                long began = System.nanoTime();
                for (int index = 0; index < count; index++) {
                    long due = began + index * 1_000_000_000L / rate;
                    // A millisecond's worth at a time.
                    if (due > System.nanoTime()) LockSupport.parkNanos(due - System.nanoTime() + 1_000_000);
                    producer.send(new ProducerRecord<>(input, index % partitions, null, departure(first + index, due)));
                }
            }
        }).start();
        long[] taken = new long[count];
        for (int read = 0; read < count; ) {
            var records = consumer.poll(Duration.ofSeconds(120));
            if (records.isEmpty()) throw new IllegalStateException("the results stopped after " + read);
            long now = System.nanoTime();
            for (var record : records) taken[(int) member(record.value(), "id") - first] = now - member(record.value(), "sent");
            read += records.count();
        }
        long[] sorted = Arrays.stream(taken, warmUp, count).sorted().toArray();
        System.out.println(sorted[sorted.length / 2] / 1e6 + " " + sorted[sorted.length * 99 / 100] / 1e6);
    }
}
