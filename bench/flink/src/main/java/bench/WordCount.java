package bench;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.windowing.assigners.GlobalWindows;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** examples/wordcount. Arguments: PARALLELISM INPUT OUTPUT. */
public final class WordCount {
    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = Jobs.environment(Integer.parseInt(args[0]));
        Jobs.lines(env, args[1])
                .transform("split and combine", Types.<Tuple2<String, Long>>TUPLE(Types.STRING, Types.LONG), new Counter())
                .keyBy(count -> count.f0, Types.STRING)
                .window(GlobalWindows.createWithEndOfStreamTrigger())
                .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1))
                .map(count -> count.f0 + "," + count.f1)
                .sinkTo(Jobs.sink(args[2]));
        Jobs.execute(env);
    }

    /** Splits lines into words and counts them before the shuffle, in a bounded map. */
    static final class Counter extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<String, Tuple2<String, Long>>, BoundedOneInput {
        private static final int MAX_ENTRIES = 1 << 18;

        private final Map<String, long[]> counts = new HashMap<>();
        private char[] word = new char[64];

        @Override
        public void processElement(StreamRecord<String> record) {
            String line = record.getValue();
            if (word.length < line.length()) {
                word = Arrays.copyOf(word, line.length());
            }
            int length = 0;
            for (int i = 0; i < line.length(); i++) {
                char c = line.charAt(i);
                if (c >= 'a' && c <= 'z' || c >= '0' && c <= '9') {
                    word[length++] = c;
                } else if (c >= 'A' && c <= 'Z') {
                    word[length++] = (char) (c + ('a' - 'A'));
                } else {
                    count(length);
                    length = 0;
                }
            }
            count(length);
            if (counts.size() >= MAX_ENTRIES) {
                flush();
            }
        }

        @Override
        public void endInput() {
            flush();
        }

        private void count(int length) {
            if (length > 0) {
                counts.computeIfAbsent(new String(word, 0, length), key -> new long[1])[0]++;
            }
        }

        private void flush() {
            counts.forEach((key, count) -> output.collect(new StreamRecord<>(Tuple2.of(key, count[0]))));
            counts.clear();
        }
    }
}
