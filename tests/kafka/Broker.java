import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;

/**
 * Broker FOLDER ADDRESS [FORMAT OPTION]...
 *
 * <p>Runs a broker in KRaft mode as FOLDER/server.properties says. Each line of standard input is a request for {@link
 * Client}, answered by a line of JSON. When that input ends, as it does when the parent dies, it deletes the folder and
 * exits.
 */
public final class Broker {
    public static void main(String[] args) throws Exception {
        Path folder = Path.of(args[0]);
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        try {
            start(folder.resolve("server.properties").toString(), List.of(args).subList(2, args.length));
            serve(new Client(args[1]), answers);
            // Once this process has gone: a broker that loses its files halts at once, and would leave the rest.
            new ProcessBuilder("sh", "-c", "cat; rm -rf -- \"$0\"", folder.toString()).start();
        } catch (Throwable error) {
            error.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static void start(String config, List<String> options) throws Exception {
        List<String> format = new ArrayList<>(List.of("format", "-g", "-t", "dGlkZW1pbGwtdGVzdHMtMQ", "-c", config));
        format.addAll(options);
        StorageTool.execute(format.toArray(String[]::new), System.err);
        new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(config), false), Time.SYSTEM).startup();
    }

    private static void serve(Client client, PrintStream answers) throws Exception {
        ObjectMapper json = new ObjectMapper();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            Object answer;
            try {
                answer = Collections.singletonMap("ok", client.perform(json.readTree(line)));
            } catch (Exception error) {
                answer = Map.of("error", error.toString());
            }
            answers.println(json.writeValueAsString(answer));
        }
    }
}
