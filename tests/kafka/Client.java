import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

/** What the tests ask of Kafka's own clients. In JSON, bytes are a string with a character for each. */
final class Client {
    private final String address;
    private final Admin admin;
    private final KafkaConsumer<byte[], byte[]> consumer;

    Client(String address) {
        this.address = address;
        admin = Admin.create(Map.of("bootstrap.servers", address));
        Map<String, Object> config = Map.of(
                "bootstrap.servers", address, "isolation.level", "read_committed", "fetch.max.wait.ms", 10,
                "auto.offset.reset", "earliest", "max.poll.records", 100_000);
        consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    Object perform(JsonNode request) throws Exception {
        String topic = request.path("topic").asText(), name = request.path("name").asText();
        int number = request.path("number").asInt();
        switch (request.get("do").asText()) {
            case "create" -> {
                Map<String, String> config = new HashMap<>();
                request.path("config").properties().forEach(it -> config.put(it.getKey(), it.getValue().asText()));
                admin.createTopics(List.of(new NewTopic(topic, number, (short) 1).configs(config))).all().get();
                awaitLeader(topic, number);
            }
            case "grow" -> {
                admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(number))).all().get();
                awaitLeader(topic, number);
            }
            case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
            case "trim" -> admin.deleteRecords(Map.of(new TopicPartition(topic, 0), RecordsToDelete.beforeOffset(number)))
                    .all().get();
            case "send" -> send(topic, request.get("messages"), name);
            case "read" -> {
                return read(topic);
            }
            case "ends" -> {
                List<TopicPartition> partitions = partitions(topic);
                Map<TopicPartition, Long> ends = ends(partitions);
                return partitions.stream().map(ends::get).toList();
            }
            case "offsets" -> {
                var offsets = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get();
                return partitions(topic).stream().map(it -> offsets.get(it) == null ? -1 : offsets.get(it).offset()).toList();
            }
            case "delete-group" -> admin.deleteConsumerGroups(List.of(name)).all().get();
            case "transactions" -> {
                Map<String, String> states = new TreeMap<>();
                admin.listTransactions().all().get().forEach(it -> states.put(it.transactionalId(), it.state().toString()));
                return states;
            }
            case "epochs" -> {
                var ids = admin.listTransactions().all().get().stream().map(TransactionListing::transactionalId);
                var described = admin.describeTransactions(ids.filter(it -> it.startsWith(name)).toList()).all().get();
                return described.values().stream().map(TransactionDescription::producerEpoch).toList();
            }
            case "throttle" -> {
                var rate = new ClientQuotaAlteration.Op("producer_byte_rate", number == 0 ? null : (double) number);
                var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, name));
                admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
            }
            case "allow" -> allow(request.get("user").asText(), request.get("rules"));
            default -> throw new IllegalArgumentException(request.toString());
        }
        return null;
    }

    private void awaitLeader(String topic, int partitions) throws Exception {
        for (int tries = 0; ; tries++) {
            try {
                ends(IntStream.range(0, partitions).mapToObj(it -> new TopicPartition(topic, it)).toList());
                return;
            } catch (java.util.concurrent.ExecutionException error) {
                if (tries == 600) throw error;
                Thread.sleep(100);
            }
        }
    }

    private List<TopicPartition> partitions(String topic) throws Exception {
        var partitions = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
        return partitions.stream().map(it -> new TopicPartition(topic, it.partition())).toList();
    }

    /** Past all that was written, committed or not. */
    private Map<TopicPartition, Long> ends(List<TopicPartition> partitions) throws Exception {
        Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
        partitions.forEach(it -> latest.put(it, OffsetSpec.latest()));
        Map<TopicPartition, Long> ends = new HashMap<>();
        admin.listOffsets(latest).all().get().forEach((partition, found) -> ends.put(partition, found.offset()));
        return ends;
    }

    /** {@code ending} is "commit" or "abort" for a transaction, and otherwise empty. */
    private void send(String topic, JsonNode messages, String ending) throws Exception {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", address, "batch.size", 65_536));
        if (!ending.isEmpty()) config.put("transactional.id", "java");
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            if (!ending.isEmpty()) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            List<Future<RecordMetadata>> sent = new ArrayList<>();
            for (JsonNode it : messages) {
                Integer partition = it.has("partition") ? it.get("partition").asInt() : null;
                Long time = it.has("timestamp") ? it.get("timestamp").asLong() : null;
                var record = new ProducerRecord<>(topic, partition, time, bytes(it.path("key")), bytes(it.path("value")));
                it.path("headers").forEach(header -> record.headers().add(header.get(0).asText(), bytes(header.get(1))));
                sent.add(producer.send(record));
            }
            for (Future<RecordMetadata> each : sent) each.get();
            if (ending.equals("commit")) producer.commitTransaction();
            if (ending.equals("abort")) producer.abortTransaction();
        }
        // A transaction's markers are written after its end is answered. The id's next producer waits for them.
        if (!ending.isEmpty()) {
            try (var next = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
                next.initTransactions();
            }
        }
    }

    /** All that a committed reader can see now, in the order of partitions and offsets. */
    private List<Map<String, Object>> read(String topic) throws Exception {
        List<TopicPartition> partitions = partitions(topic);
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
        List<ConsumerRecord<byte[], byte[]>> records = new ArrayList<>();
        while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
            consumer.poll(Duration.ofMillis(20)).forEach(records::add);
        }
        consumer.unsubscribe();
        records.sort(Comparator.comparingInt(ConsumerRecord::partition));
        return records.stream().map(Client::describe).toList();
    }

    private static Map<String, Object> describe(ConsumerRecord<byte[], byte[]> record) {
        List<List<String>> headers = new ArrayList<>();
        for (Header header : record.headers()) headers.add(Arrays.asList(header.key(), text(header.value())));
        Map<String, Object> message = new HashMap<>();
        message.putAll(Map.of("partition", record.partition(), "timestamp", record.timestamp(), "headers", headers));
        message.put("key", text(record.key()));
        message.put("value", text(record.value()));
        return message;
    }

    /** Each rule is an operation, a kind of resource, and a name or a prefix that ends in `*`. */
    private void allow(String user, JsonNode rules) throws Exception {
        List<AclBinding> bindings = new ArrayList<>();
        for (JsonNode rule : rules) {
            String name = rule.get(2).asText();
            PatternType match = name.endsWith("*") ? PatternType.PREFIXED : PatternType.LITERAL;
            var resource = new ResourcePattern(ResourceType.fromString(rule.get(1).asText()), name.replace("*", ""), match);
            var operation = AclOperation.fromString(rule.get(0).asText());
            bindings.add(new AclBinding(resource, new AccessControlEntry("User:" + user, "*", operation, AclPermissionType.ALLOW)));
        }
        admin.createAcls(bindings).all().get();
        while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(bindings)) Thread.sleep(50);
    }

    private static byte[] bytes(JsonNode text) {
        return text.isTextual() ? text.asText().getBytes(ISO_8859_1) : null;
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, ISO_8859_1);
    }
}
