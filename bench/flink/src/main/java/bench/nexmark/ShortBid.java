package bench.nexmark;

import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;

/** A bid without its channel and URL. */
public final class ShortBid {
    static final TypeInformation<ShortBid> TYPE = Types.POJO(ShortBid.class);

    public long auction, bidder, price, time;
    public String extra;

    static ShortBid parse(Row row) {
        if (!row.isBid()) {
            return null;
        }
        ShortBid bid = new ShortBid();
        bid.time = row.time();
        bid.bidder = row.number(Row.PERSON);
        bid.auction = row.number(Row.AUCTION);
        bid.price = row.number(Row.PRICE);
        bid.extra = row.text(Row.EXTRA);
        return bid;
    }

    Csv<?> write(Csv<?> csv) {
        return csv.number(auction).number(bidder).number(price).time(time).text(extra);
    }
}
