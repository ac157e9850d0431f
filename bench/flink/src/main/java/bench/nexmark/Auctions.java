package bench.nexmark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** q4 and q9. A lot is an auction's id, opening, expiry and details. */
final class Auctions {
    private static final TypeInformation<Tuple3<Long, Long, Long>> THREE_NUMBERS =
            Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);

    private Auctions() {}

    static void averagePriceByCategory(Folders folders) {
        Folders.Sides<Tuple4<Long, Long, Long, Long>, Tuple3<Long, Long, Long>> sides = folders.read(
                true,
                lots(Types.LONG),
                row -> row.isAuction() ? lot(row, row.number(Row.CATEGORY)) : null,
                THREE_NUMBERS,
                row -> row.isBid() ? Tuple3.of(row.number(Row.AUCTION), row.number(Row.PRICE), row.time()) : null);
        DataStream<Tuple3<Long, Long, Long>> sums =
                winners(sides, Types.LONG, new Prices()).map(sale -> Tuple3.of(sale.f0, sale.f1.f1, 1L), THREE_NUMBERS);
        folders.write(
                Combiner.tumbling(
                        sums, sum -> sum.f0, Folders.DAY, (a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2)),
                (day, csv) -> csv.number(day.f1.f0).time(day.f0).number(day.f1.f1 / day.f1.f2).endLine());
    }

    static void winningBids(Folders folders) {
        Folders.Sides<Tuple4<Long, Long, Long, Auction>, ShortBid> sides = folders.read(
                true,
                lots(Auction.TYPE),
                row -> row.isAuction() ? lot(row, Auction.parse(row)) : null,
                ShortBid.TYPE,
                ShortBid::parse);
        folders.write(winners(sides, Auction.TYPE, new ShortBids()), (sale, csv) -> {
            sale.f1.write(sale.f0.writeAllButId(csv.number(sale.f0.id))).endLine();
        });
    }

    private static <A> TypeInformation<Tuple4<Long, Long, Long, A>> lots(TypeInformation<A> details) {
        return Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, details);
    }

    private static <A> Tuple4<Long, Long, Long, A> lot(Row row, A details) {
        return Tuple4.of(row.number(Row.AUCTION), row.time(), row.number(Row.EXPIRES), details);
    }

    /** Reads offers of the type B. */
    private interface Offers<B> extends Serializable {
        long auction(B offer);

        long price(B offer);

        long time(B offer);

        boolean winsTie(B offer, B other);
    }

    private static final class Prices implements Offers<Tuple3<Long, Long, Long>> {
        @Override
        public long auction(Tuple3<Long, Long, Long> offer) {
            return offer.f0;
        }

        @Override
        public long price(Tuple3<Long, Long, Long> offer) {
            return offer.f1;
        }

        @Override
        public long time(Tuple3<Long, Long, Long> offer) {
            return offer.f2;
        }

        @Override
        public boolean winsTie(Tuple3<Long, Long, Long> offer, Tuple3<Long, Long, Long> other) {
            return offer.f2 < other.f2;
        }
    }

    private static final class ShortBids implements Offers<ShortBid> {
        @Override
        public long auction(ShortBid offer) {
            return offer.auction;
        }

        @Override
        public long price(ShortBid offer) {
            return offer.price;
        }

        @Override
        public long time(ShortBid offer) {
            return offer.time;
        }

        @Override
        public boolean winsTie(ShortBid offer, ShortBid other) {
            if (offer.time != other.time) {
                return offer.time < other.time;
            }
            return offer.bidder != other.bidder ? offer.bidder > other.bidder : offer.extra.compareTo(other.extra) > 0;
        }
    }

    private static <A, B> DataStream<Tuple2<A, B>> winners(
            Folders.Sides<Tuple4<Long, Long, Long, A>, B> sides, TypeInformation<A> details, Offers<B> offers) {
        TypeInformation<B> offer = sides.right().getType();
        return sides.left()
                .keyBy(lot -> lot.f0, Types.LONG)
                .connect(sides.right().keyBy(offers::auction, Types.LONG))
                .process(new Auctioneer<>(details, offer, offers), Types.TUPLE(details, offer));
    }

    private static final class Auctioneer<A, B>
            extends KeyedCoProcessFunction<Long, Tuple4<Long, Long, Long, A>, B, Tuple2<A, B>> {
        private final TypeInformation<A> detailsType;
        private final TypeInformation<B> offerType;
        private final Offers<B> offers;
        /** The opening, the expiry and the best price: all that it takes to turn an offer down. */
        private transient ValueState<Tuple3<Long, Long, Long>> terms;

        private transient ValueState<A> details;
        private transient ValueState<B> best;
        private transient ListState<B> early;

        Auctioneer(TypeInformation<A> detailsType, TypeInformation<B> offerType, Offers<B> offers) {
            this.detailsType = detailsType;
            this.offerType = offerType;
            this.offers = offers;
        }

        @Override
        public void open(OpenContext context) {
            terms = getRuntimeContext().getState(new ValueStateDescriptor<>("terms", THREE_NUMBERS));
            details = getRuntimeContext().getState(new ValueStateDescriptor<>("details", detailsType));
            best = getRuntimeContext().getState(new ValueStateDescriptor<>("best", offerType));
            early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", offerType));
        }

        @Override
        public void processElement1(Tuple4<Long, Long, Long, A> lot, Context context, Collector<Tuple2<A, B>> out)
                throws Exception {
            Tuple3<Long, Long, Long> open = Tuple3.of(lot.f1, lot.f2, 0L);
            terms.update(open);
            details.update(lot.f3);
            context.timerService().registerEventTimeTimer(lot.f2);
            for (B offer : early.get()) {
                consider(open, offer);
            }
            early.clear();
        }

        @Override
        public void processElement2(B offer, Context context, Collector<Tuple2<A, B>> out) throws Exception {
            Tuple3<Long, Long, Long> open = terms.value();
            if (open != null) {
                consider(open, offer);
            } else {
                early.add(offer);
                context.timerService().registerEventTimeTimer((offers.time(offer) / 1000 + 1) * 1000);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Tuple2<A, B>> out) throws Exception {
            Tuple3<Long, Long, Long> open = terms.value();
            if (open == null) {
                List<B> later = new ArrayList<>();
                for (B offer : early.get()) {
                    if (offers.time(offer) >= time) {
                        later.add(offer);
                    }
                }
                early.update(later);
            } else if (time >= open.f1) {
                if (open.f2 > 0) {
                    out.collect(Tuple2.of(details.value(), best.value()));
                    best.clear();
                }
                terms.clear();
                details.clear();
            }
        }

        private void consider(Tuple3<Long, Long, Long> open, B offer) throws Exception {
            long price = offers.price(offer), time = offers.time(offer);
            if (time < open.f0 || time > open.f1 || price < open.f2) {
                return;
            }
            if (price > open.f2 || offers.winsTie(offer, best.value())) {
                open.f2 = price;
                terms.update(open);
                best.update(offer);
            }
        }
    }
}
