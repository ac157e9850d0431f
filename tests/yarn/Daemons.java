import java.io.IOException;
import java.io.PrintStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.log4j.BasicConfigurator;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/**
 * Daemons resources|node FOLDER SETTINGS.xml
 *
 * <p>Runs YARN's ResourceManager, or else its NodeManager with HDFS's NameNode and DataNode: the web servers of the two
 * managers cannot share a process. It prints a line when they are up. When standard input ends, as it does when the
 * parent dies, it exits. The node first ends its containers, and then deletes the folder.
 */
public final class Daemons {
    public static void main(String[] args) {
        PrintStream answers = System.out;
        System.setOut(System.err);
        System.setProperty("folder", args[1]);
        BasicConfigurator.configure();
        Logger.getRootLogger().setLevel(Level.WARN);
        // Several daemons in one process would otherwise clash over the names of their metrics.
        DefaultMetricsSystem.setMiniClusterMode(true);
        try {
            boolean isNode = args[0].equals("node");
            Path settings = new Path(args[2]);
            if (isNode) {
                startHdfs(settings);
            }
            Service manager = isNode ? new NodeManager() : new ResourceManager();
            manager.init(with(settings, new YarnConfiguration()));
            manager.start();
            answers.println("up");
            System.in.readAllBytes();
            if (isNode) {
                ProcessHandle.current().descendants().toList().forEach(ProcessHandle::destroyForcibly);
                // Once this process has gone, and writes no more.
                new ProcessBuilder("sh", "-c", "cat; chmod -R u+w -- \"$0\"; rm -rf -- \"$0\"", args[1]).start();
            }
        } catch (Throwable error) {
            error.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static void startHdfs(Path settings) throws IOException, InterruptedException {
        Configuration hdfs = with(settings, new HdfsConfiguration());
        NameNode.format(hdfs);
        NameNode.createNameNode(new String[0], hdfs);
        DataNode data = DataNode.createDataNode(new String[0], hdfs);
        while (!data.isDatanodeFullyStarted(true)) {
            Thread.sleep(50);
        }
    }

    private static Configuration with(Path settings, Configuration defaults) {
        defaults.addResource(settings);
        return defaults;
    }
}
