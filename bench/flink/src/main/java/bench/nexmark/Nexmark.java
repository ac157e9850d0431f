package bench.nexmark;

import bench.Jobs;
import java.util.function.Consumer;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * examples/nexmark, whose files have the names of the classes here. Arguments: PARALLELISM INPUT OUTPUT QUERIES
 * [KEY=VALUE]...
 *
 * <p>The queries are separated by commas. They run one after another, each into its own subfolder of the output.
 */
public final class Nexmark {
    public static void main(String[] args) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("execution.checkpointing.incremental", "true");
        settings.setString("state.backend.rocksdb.timer-service.factory", "heap");
        settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
        settings.setString("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
        for (int i = 4; i < args.length; i++) {
            String[] setting = args[i].split("=", 2);
            settings.setString(setting[0], setting[1]);
        }
        for (String name : args[3].split(",")) {
            StreamExecutionEnvironment env = Jobs.environment(Integer.parseInt(args[0]), settings);
            query(name).accept(new Folders(env, args[1], args[2] + "/" + name));
            System.out.println("net-runtime-ms " + env.execute(name).getNetRuntime());
        }
        System.exit(0);
    }

    private static Consumer<Folders> query(String name) {
        return switch (name) {
            case "q0" -> Stateless::passThrough;
            case "q1" -> Stateless::currencyConversion;
            case "q2" -> Stateless::selection;
            case "q3" -> Joins::localItems;
            case "q4" -> Auctions::averagePriceByCategory;
            case "q5" -> Windows::hotItems;
            case "q7" -> Windows::highestBids;
            case "q8" -> Windows::newSellers;
            case "q9" -> Auctions::winningBids;
            case "q11" -> Windows::sessions;
            case "q15" -> Reports::bidding;
            case "q16" -> Reports::channels;
            case "q17" -> Reports::auctions;
            case "q18" -> Rankings::lastBids;
            case "q19" -> Rankings::topTen;
            case "q20" -> Joins::bidsWithAuctions;
            default -> throw new IllegalArgumentException("there is no query " + name);
        };
    }
}
