package bench.nexmark;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** q15, q16 and q17. Counts are arrays, in which each total is followed by its three ranks of price. */
final class Reports {
    private static final TypeInformation<long[]> NUMBERS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;
    /** Places in a report. */
    private static final int BIDS = 0, BIDDERS = 4, AUCTIONS = 8, COUNTS = 12, LAST_BID = 12;
    /** Places after the bids of one bidder or auction. */
    private static final int KEY = 4, MIN = 5, MAX = 6, SUM = 7;

    private Reports() {}

    private static int rank(long price) {
        return price < 10_000 ? 1 : price < 1_000_000 ? 2 : 3;
    }

    private static long[] oneBid(long key, long price, int length) {
        long[] counts = new long[length];
        counts[BIDS] = counts[BIDS + rank(price)] = 1;
        counts[KEY] = key;
        return counts;
    }

    private static long[] add(long[] counts, long[] more, int length) {
        for (int i = 0; i < length; i++) {
            counts[i] += more[i];
        }
        return counts;
    }

    private static Csv<?> write(long[] counts, int length, Csv<?> csv) {
        for (int i = 0; i < length; i++) {
            csv.number(counts[i]);
        }
        return csv;
    }

    static void bidding(Folders folders) {
        // Bidders have even keys, and auctions odd ones.
        DataStream<long[]> parties = folders.read(true, NUMBERS, row -> row.isBid()
                        ? new long[] {row.number(Row.PERSON), row.number(Row.AUCTION), row.number(Row.PRICE)}
                        : null)
                .flatMap(
                        (long[] bid, Collector<long[]> out) -> {
                            out.collect(oneBid(2 * bid[0], bid[2], KEY + 1));
                            out.collect(oneBid(2 * bid[1] + 1, bid[2], KEY + 1));
                        },
                        NUMBERS);
        DataStream<long[]> reports = Combiner.tumbling(
                        parties, bids -> bids[KEY], Folders.DAY, (a, b) -> add(a, b, KEY))
                .map(party -> report(party.f1), NUMBERS);
        folders.write(
                Combiner.tumbling(reports, report -> 0L, Folders.DAY, (a, b) -> add(a, b, COUNTS)),
                (day, csv) -> write(day.f1, COUNTS, csv.time(day.f0)).endLine());
    }

    private static long[] report(long[] party) {
        long[] report = new long[COUNTS];
        boolean isBidder = party[KEY] % 2 == 0;
        for (int i = 0; i < KEY; i++) {
            report[BIDS + i] = isBidder ? party[i] : 0;
            report[(isBidder ? BIDDERS : AUCTIONS) + i] = Math.min(party[i], 1);
        }
        return report;
    }

    static void channels(Folders folders) {
        DataStream<Tuple5<String, Long, Long, Long, Long>> bids = folders.read(
                true, Types.TUPLE(Types.STRING, Types.LONG, Types.LONG, Types.LONG, Types.LONG), row -> {
                    if (!row.isBid()) {
                        return null;
                    }
                    long bidder = row.number(Row.PERSON), auction = row.number(Row.AUCTION);
                    long price = row.number(Row.PRICE);
                    return Tuple5.of(row.text(Row.CHANNEL), row.time(), bidder, auction, price);
                });
        TypeInformation<Tuple2<String, Long>> channelAndDay = Types.TUPLE(Types.STRING, Types.LONG);
        DataStream<Tuple3<String, Long, long[]>> reports = bids.keyBy(
                        bid -> Tuple2.of(bid.f0, bid.f1 - bid.f1 % Folders.DAY), channelAndDay)
                .process(new ChannelReport(), Types.TUPLE(Types.STRING, Types.LONG, NUMBERS));
        folders.write(reports, (it, csv) -> {
            write(it.f2, COUNTS, csv.text(it.f0).time(it.f1).minute(it.f2[LAST_BID])).endLine();
        });
    }

    private static final class ChannelReport
            extends KeyedProcessFunction<
                    Tuple2<String, Long>, Tuple5<String, Long, Long, Long, Long>, Tuple3<String, Long, long[]>> {
        private transient ValueState<long[]> soFar;
        /** For each id, a bit for each rank in which it has been counted. */
        private transient MapState<Long, Byte> bidders, auctions;

        @Override
        public void open(OpenContext context) {
            soFar = getRuntimeContext().getState(new ValueStateDescriptor<>("report", NUMBERS));
            bidders = getRuntimeContext().getMapState(new MapStateDescriptor<>("bidders", Types.LONG, Types.BYTE));
            auctions = getRuntimeContext().getMapState(new MapStateDescriptor<>("auctions", Types.LONG, Types.BYTE));
        }

        @Override
        public void processElement(
                Tuple5<String, Long, Long, Long, Long> bid,
                Context context,
                Collector<Tuple3<String, Long, long[]>> out)
                throws Exception {
            long[] report = soFar.value();
            if (report == null) {
                report = new long[LAST_BID + 1];
                context.timerService().registerEventTimeTimer(context.getCurrentKey().f1 + Folders.DAY - 1);
            }
            int rank = rank(bid.f4);
            report[BIDS]++;
            report[BIDS + rank]++;
            report[LAST_BID] = Math.max(report[LAST_BID], bid.f1);
            countDistinct(report, BIDDERS, bidders, bid.f2, rank);
            countDistinct(report, AUCTIONS, auctions, bid.f3, rank);
            soFar.update(report);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Tuple3<String, Long, long[]>> out)
                throws Exception {
            out.collect(Tuple3.of(context.getCurrentKey().f0, context.getCurrentKey().f1, soFar.value()));
            soFar.clear();
            bidders.clear();
            auctions.clear();
        }

        private static void countDistinct(long[] report, int total, MapState<Long, Byte> seen, Long id, int rank)
                throws Exception {
            Byte known = seen.get(id);
            int ranks = known == null ? 0 : known;
            if ((ranks & 1 << rank) == 0) {
                report[total] += ranks == 0 ? 1 : 0;
                report[total + rank]++;
                seen.put(id, (byte) (ranks | 1 << rank));
            }
        }
    }

    static void auctions(Folders folders) {
        DataStream<long[]> bids = folders.read(true, NUMBERS, row -> {
            if (!row.isBid()) {
                return null;
            }
            long auction = row.number(Row.AUCTION), price = row.number(Row.PRICE);
            long[] prices = oneBid(auction, price, SUM + 1);
            prices[MIN] = prices[MAX] = prices[SUM] = price;
            return prices;
        });
        DataStream<Tuple2<Long, long[]>> days = Combiner.tumbling(bids, prices -> prices[KEY], Folders.DAY, (a, b) -> {
            a[MIN] = Math.min(a[MIN], b[MIN]);
            a[MAX] = Math.max(a[MAX], b[MAX]);
            a[SUM] += b[SUM];
            return add(a, b, KEY);
        });
        folders.write(days, (day, csv) -> {
            long[] prices = day.f1;
            write(prices, KEY, csv.number(prices[KEY]).time(day.f0)).number(prices[MIN]).number(prices[MAX]);
            csv.number(prices[SUM] / prices[BIDS]).number(prices[SUM]).endLine();
        });
    }
}
