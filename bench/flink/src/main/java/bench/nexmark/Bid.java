package bench.nexmark;

import java.util.Comparator;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;

/** A bid with all its columns. */
public final class Bid {
    static final TypeInformation<Bid> TYPE = Types.POJO(Bid.class);
    /** Decides between bids that tie in what a query ranks them by. */
    static final Comparator<Bid> ORDER = Comparator.<Bid>comparingLong(bid -> bid.auction)
            .thenComparingLong(bid -> bid.bidder)
            .thenComparingLong(bid -> bid.price)
            .thenComparing(bid -> bid.channel)
            .thenComparing(bid -> bid.url)
            .thenComparingLong(bid -> bid.time)
            .thenComparing(bid -> bid.extra);

    public long auction, bidder, price, time;
    public String channel, url, extra;

    static Bid parse(Row row) {
        if (!row.isBid()) {
            return null;
        }
        Bid bid = new Bid();
        bid.time = row.time();
        bid.bidder = row.number(Row.PERSON);
        bid.auction = row.number(Row.AUCTION);
        bid.price = row.number(Row.PRICE);
        bid.channel = row.text(Row.CHANNEL);
        bid.url = row.text(Row.URL);
        bid.extra = row.text(Row.EXTRA);
        return bid;
    }

    Csv<?> write(Csv<?> csv) {
        return csv.number(auction).number(bidder).number(price).text(channel).text(url).time(time).text(extra);
    }
}
