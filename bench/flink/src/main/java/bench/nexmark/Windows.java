package bench.nexmark;

import java.time.Duration;
import java.util.Arrays;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** q5, q7, q8 and q11. */
public final class Windows {
    private static final long WINDOW = 10_000;
    private static final long SLIDE = 2_000;

    private Windows() {}

    public static final class Count {
        public long auction, bids;

        static Count of(long auction, long bids) {
            Count count = new Count();
            count.auction = auction;
            count.bids = bids;
            return count;
        }
    }

    static void hotItems(Folders folders) {
        TypeInformation<Count> type = Types.POJO(Count.class);
        DataStream<Count> bids =
                folders.read(true, type, row -> row.isBid() ? Count.of(row.number(Row.AUCTION), 1) : null);
        DataStream<Tuple2<Long, long[]>> counts = Combiner.tumbling(bids, bid -> bid.auction, SLIDE, (a, b) -> {
                    a.bids += b.bids;
                    return a;
                })
                .map(slice -> slice.f1, type)
                .keyBy(slice -> slice.auction, Types.LONG)
                .window(SlidingEventTimeWindows.of(Duration.ofMillis(WINDOW), Duration.ofMillis(SLIDE)))
                // A slice is shared by five windows, so it must not change.
                .reduce((a, b) -> Count.of(a.auction, a.bids + b.bids))
                .map(
                        count -> Tuple2.of(count.bids, new long[] {count.auction}),
                        Types.TUPLE(Types.LONG, Types.PRIMITIVE_ARRAY(Types.LONG)));
        DataStream<Tuple2<Long, Tuple2<Long, long[]>>> hottest = Combiner.tumbling(counts, it -> 0L, SLIDE, (a, b) -> {
            if (!a.f0.equals(b.f0)) {
                return a.f0 > b.f0 ? a : b;
            }
            return Tuple2.of(a.f0, LongStream.concat(Arrays.stream(a.f1), Arrays.stream(b.f1)).toArray());
        });
        folders.write(hottest, (window, csv) -> {
            for (long auction : window.f1.f1) {
                csv.number(auction).number(window.f1.f0).endLine();
            }
        });
    }

    static void highestBids(Folders folders) {
        DataStream<ShortBid[]> bids = folders.read(
                true,
                Types.OBJECT_ARRAY(ShortBid.TYPE),
                row -> row.isBid() ? new ShortBid[] {ShortBid.parse(row)} : null);
        DataStream<Tuple2<Long, ShortBid[]>> highest = Combiner.tumbling(bids, tied -> 0L, WINDOW, (a, b) -> {
            if (a[0].price != b[0].price) {
                return a[0].price > b[0].price ? a : b;
            }
            return Stream.concat(Arrays.stream(a), Arrays.stream(b)).toArray(ShortBid[]::new);
        });
        folders.write(highest, (window, csv) -> {
            for (ShortBid bid : window.f1) {
                csv.number(bid.auction).number(bid.price).number(bid.bidder).time(bid.time).text(bid.extra).endLine();
            }
        });
    }

    static void newSellers(Folders folders) {
        // A person's id, their name if they joined, and whether they sold.
        DataStream<Tuple3<Long, String, Boolean>> activity =
                folders.read(true, Types.TUPLE(Types.LONG, Types.STRING, Types.BOOLEAN), row -> {
                    if (row.isPerson()) {
                        return Tuple3.of(row.number(Row.PERSON), row.text(Row.NAME), false);
                    }
                    return row.isAuction() ? Tuple3.of(row.number(Row.PERSON), "", true) : null;
                });
        DataStream<Tuple2<Long, Tuple3<Long, String, Boolean>>> people =
                Combiner.tumbling(activity, person -> person.f0, WINDOW, (a, b) -> {
                    a.setFields(a.f0, a.f1.isEmpty() ? b.f1 : a.f1, a.f2 || b.f2);
                    return a;
                });
        folders.write(
                people.filter(window -> window.f1.f2 && !window.f1.f1.isEmpty()),
                (window, csv) -> csv.number(window.f1.f0).text(window.f1.f1).time(window.f0).endLine());
    }

    static void sessions(Folders folders) {
        WindowFunction<Long, Tuple4<Long, Long, Long, Long>, Long, TimeWindow> withBounds = (key, window, bids, out) ->
                out.collect(Tuple4.of(key, bids.iterator().next(), window.getStart(), window.getEnd()));
        DataStream<Tuple4<Long, Long, Long, Long>> sessions = folders.<Long>read(
                        true, Types.LONG, row -> row.isBid() ? Long.valueOf(row.number(Row.PERSON)) : null)
                .keyBy(bidder -> bidder, Types.LONG)
                .window(EventTimeSessionWindows.withGap(Duration.ofMillis(WINDOW)))
                .aggregate(
                        new CountBids(),
                        withBounds,
                        Types.LONG,
                        Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG));
        folders.write(sessions, (it, csv) -> csv.number(it.f0).number(it.f1).time(it.f2).time(it.f3).endLine());
    }

    private static final class CountBids implements AggregateFunction<Long, Long, Long> {
        @Override
        public Long createAccumulator() {
            return 0L;
        }

        @Override
        public Long add(Long bidder, Long count) {
            return count + 1;
        }

        @Override
        public Long merge(Long a, Long b) {
            return a + b;
        }

        @Override
        public Long getResult(Long count) {
            return count;
        }
    }
}
