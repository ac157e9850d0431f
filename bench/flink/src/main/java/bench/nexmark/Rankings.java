package bench.nexmark;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;

/** q18 and q19. */
final class Rankings {
    private static final int PLACES = 10;

    private Rankings() {}

    static void lastBids(Folders folders) {
        DataStream<Bid> bids = folders.read(true, Bid.TYPE, Bid::parse);
        folders.write(
                Combiner.tumbling(bids, Rankings::bidderAndAuction, Folders.DAY, Rankings::later),
                (day, csv) -> day.f1.write(csv).endLine());
    }

    /** Cheaper than a tuple. An odd factor keeps the keys distinct, and spreads their hash codes. */
    private static Long bidderAndAuction(Bid bid) {
        return (bid.bidder << 32 | bid.auction) * 0x9e3779b97f4a7c15L;
    }

    private static Bid later(Bid a, Bid b) {
        return (a.time != b.time ? a.time > b.time : Bid.ORDER.compare(a, b) > 0) ? a : b;
    }

    static void topTen(Folders folders) {
        DataStream<Bid[]> bids = folders.read(
                true, Types.OBJECT_ARRAY(Bid.TYPE), row -> row.isBid() ? new Bid[] {Bid.parse(row)} : null);
        folders.write(Combiner.tumbling(bids, top -> top[0].auction, Folders.DAY, Rankings::merge), (day, csv) -> {
            for (int place = 0; place < day.f1.length; place++) {
                day.f1[place].write(csv).number(place + 1).endLine();
            }
        });
    }

    /** Both have their highest first. */
    private static Bid[] merge(Bid[] a, Bid[] b) {
        if (a.length == PLACES && isHigher(a[PLACES - 1], b[0])) {
            return a;
        }
        Bid[] top = new Bid[Math.min(PLACES, a.length + b.length)];
        for (int i = 0, j = 0; i + j < top.length; ) {
            top[i + j] = j == b.length || i < a.length && isHigher(a[i], b[j]) ? a[i++] : b[j++];
        }
        return top;
    }

    private static boolean isHigher(Bid a, Bid b) {
        return a.price != b.price ? a.price > b.price : Bid.ORDER.compare(a, b) > 0;
    }
}
