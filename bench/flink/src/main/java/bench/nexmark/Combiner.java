package bench.nexmark;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Merges a tumbling window's records before the shuffle, as Flink SQL's local aggregation does. */
final class Combiner<A> extends AbstractStreamOperator<A> implements OneInputStreamOperator<A, A>, BoundedOneInput {
    private static final int MAX_ENTRIES = 1 << 14;

    private final KeySelector<A, Long> keyOf;
    private final long size;
    private final ReduceFunction<A> merge;
    /** By the window's last millisecond. */
    private final TreeMap<Long, Map<Long, A>> windows = new TreeMap<>();

    private Map<Long, A> current;
    private long currentLast;
    private int entries;

    private Combiner(KeySelector<A, Long> keyOf, long size, ReduceFunction<A> merge) {
        this.keyOf = keyOf;
        this.size = size;
        this.merge = merge;
    }

    /** Each key's result, after its window's start. {@code merge} may change and return either argument. */
    static <A> DataStream<Tuple2<Long, A>> tumbling(
            DataStream<A> records, KeySelector<A, Long> keyOf, long size, ReduceFunction<A> merge) {
        WindowFunction<A, Tuple2<Long, A>, Long, TimeWindow> withStart =
                (key, window, merged, out) -> out.collect(Tuple2.of(window.getStart(), merged.iterator().next()));
        return records.transform("combine", records.getType(), new Combiner<>(keyOf, size, merge))
                .keyBy(keyOf, Types.LONG)
                .window(TumblingEventTimeWindows.of(Duration.ofMillis(size)))
                .reduce(merge, withStart, Types.TUPLE(Types.LONG, records.getType()));
    }

    @Override
    public void processElement(StreamRecord<A> record) throws Exception {
        long time = record.getTimestamp();
        if (current == null || time > currentLast || time <= currentLast - size) {
            currentLast = time - time % size + size - 1;
            current = windows.computeIfAbsent(currentLast, last -> new HashMap<>());
        }
        A value = record.getValue();
        Long key = keyOf.getKey(value);
        A held = current.putIfAbsent(key, value);
        if (held != null) {
            A merged = merge.reduce(held, value);
            if (merged != held) {
                current.put(key, merged);
            }
        } else if (++entries >= MAX_ENTRIES) {
            sendDueAt(Long.MAX_VALUE);
        }
    }

    @Override
    public void processWatermark(Watermark mark) throws Exception {
        sendDueAt(mark.getTimestamp());
        super.processWatermark(mark);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
        sendDueAt(Long.MAX_VALUE);
    }

    @Override
    public void endInput() {
        sendDueAt(Long.MAX_VALUE);
    }

    private void sendDueAt(long watermark) {
        while (!windows.isEmpty() && windows.firstKey() <= watermark) {
            Map.Entry<Long, Map<Long, A>> window = windows.pollFirstEntry();
            StreamRecord<A> reused = new StreamRecord<>(null);
            window.getValue().values().forEach(value -> output.collect(reused.replace(value, window.getKey())));
            entries -= window.getValue().size();
            current = null;
        }
    }
}
