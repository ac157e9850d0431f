package bench.nexmark;

import java.util.Set;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** q3 and q20. */
public final class Joins {
    private static final long CATEGORY = 10;
    private static final Set<String> LOCAL = Set.of("OR", "ID", "CA");

    private Joins() {}

    public static final class Person {
        public String name, city, state;
    }

    static void localItems(Folders folders) {
        TypeInformation<Person> type = Types.POJO(Person.class);
        Folders.Sides<Tuple2<Long, Person>, Tuple2<Long, Long>> sides = folders.read(
                false,
                Types.TUPLE(Types.LONG, type),
                row -> row.isPerson() ? Tuple2.of(row.number(Row.PERSON), localPerson(row)) : null,
                Types.TUPLE(Types.LONG, Types.LONG),
                row -> row.isAuction() && row.number(Row.CATEGORY) == CATEGORY
                        ? Tuple2.of(row.number(Row.PERSON), row.number(Row.AUCTION))
                        : null);
        folders.write(join(sides, type, auction -> auction.f0), (pair, csv) -> {
            csv.text(pair.f0.name).text(pair.f0.city).text(pair.f0.state).number(pair.f1.f1).endLine();
        });
    }

    private static Person localPerson(Row row) {
        Person person = new Person();
        person.state = row.text(Row.STATE);
        if (!LOCAL.contains(person.state)) {
            return null;
        }
        person.name = row.text(Row.NAME);
        person.city = row.text(Row.CITY);
        return person;
    }

    static void bidsWithAuctions(Folders folders) {
        Folders.Sides<Tuple2<Long, Auction>, Bid> sides = folders.read(
                false,
                Types.TUPLE(Types.LONG, Auction.TYPE),
                row -> row.isAuction()
                        ? Tuple2.of(
                                row.number(Row.AUCTION),
                                row.number(Row.CATEGORY) == CATEGORY ? Auction.parse(row) : null)
                        : null,
                Bid.TYPE,
                Bid::parse);
        folders.write(join(sides, Auction.TYPE, bid -> bid.auction), (pair, csv) -> {
            pair.f0.writeAllButId(pair.f1.write(csv)).endLine();
        });
    }

    /** A parent that the query does not want is null beside its id. */
    private static <P, C> DataStream<Tuple2<P, C>> join(
            Folders.Sides<Tuple2<Long, P>, C> sides, TypeInformation<P> parents, KeySelector<C, Long> parentOf) {
        TypeInformation<C> children = sides.right().getType();
        return sides.left()
                .keyBy(parent -> parent.f0, Types.LONG)
                .connect(sides.right().keyBy(parentOf, Types.LONG))
                .process(new ManyToOne<>(sides.left().getType(), children), Types.TUPLE(parents, children));
    }

    private static final class ManyToOne<P, C> extends KeyedCoProcessFunction<Long, Tuple2<Long, P>, C, Tuple2<P, C>> {
        private final TypeInformation<Tuple2<Long, P>> parents;
        private final TypeInformation<C> children;
        private transient ValueState<Tuple2<Long, P>> parent;
        private transient ListState<C> early;

        ManyToOne(TypeInformation<Tuple2<Long, P>> parents, TypeInformation<C> children) {
            this.parents = parents;
            this.children = children;
        }

        @Override
        public void open(OpenContext context) {
            parent = getRuntimeContext().getState(new ValueStateDescriptor<>("parent", parents));
            early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", children));
        }

        @Override
        public void processElement1(Tuple2<Long, P> arrived, Context context, Collector<Tuple2<P, C>> out)
                throws Exception {
            if (arrived.f1 != null) {
                for (C child : early.get()) {
                    out.collect(Tuple2.of(arrived.f1, child));
                }
            }
            early.clear();
            parent.update(arrived);
        }

        @Override
        public void processElement2(C child, Context context, Collector<Tuple2<P, C>> out) throws Exception {
            Tuple2<Long, P> known = parent.value();
            if (known == null) {
                early.add(child);
            } else if (known.f1 != null) {
                out.collect(Tuple2.of(known.f1, child));
            }
        }
    }
}
