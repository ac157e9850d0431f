package bench.nexmark;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;

/** q0, q1 and q2. */
final class Stateless {
    private Stateless() {}

    static void passThrough(Folders folders) {
        folders.write(folders.read(false, ShortBid.TYPE, ShortBid::parse), (bid, csv) -> bid.write(csv).endLine());
    }

    static void currencyConversion(Folders folders) {
        folders.write(folders.read(false, ShortBid.TYPE, ShortBid::parse), (bid, csv) -> {
            csv.number(bid.auction).number(bid.bidder).thousandths(bid.price * 908);
            csv.time(bid.time).text(bid.extra).endLine();
        });
    }

    static void selection(Folders folders) {
        DataStream<Tuple2<Long, Long>> bids = folders.read(false, Types.TUPLE(Types.LONG, Types.LONG), row -> {
            if (!row.isBid()) {
                return null;
            }
            long auction = row.number(Row.AUCTION);
            return auction % 123 == 0 ? Tuple2.of(auction, row.number(Row.PRICE)) : null;
        });
        folders.write(bids, (bid, csv) -> csv.number(bid.f0).number(bid.f1).endLine());
    }
}
