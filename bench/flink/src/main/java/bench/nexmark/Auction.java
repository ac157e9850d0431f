package bench.nexmark;

import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;

/** An auction with all its columns. */
public final class Auction {
    static final TypeInformation<Auction> TYPE = Types.POJO(Auction.class);

    public long id, initialBid, reserve, time, expires, seller, category;
    public String item, description, extra;

    static Auction parse(Row row) {
        Auction auction = new Auction();
        auction.time = row.time();
        auction.seller = row.number(Row.PERSON);
        auction.id = row.number(Row.AUCTION);
        auction.initialBid = row.number(Row.PRICE);
        auction.category = row.number(Row.CATEGORY);
        auction.expires = row.number(Row.EXPIRES);
        auction.reserve = row.number(Row.RESERVE);
        auction.item = row.text(Row.NAME);
        auction.description = row.text(Row.DESCRIPTION);
        auction.extra = row.text(Row.EXTRA);
        return auction;
    }

    Csv<?> writeAllButId(Csv<?> csv) {
        csv.text(item).text(description).number(initialBid).number(reserve).time(time).time(expires);
        return csv.number(seller).number(category).text(extra);
    }
}
