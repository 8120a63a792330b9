import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;

/**
 * Runs a script of Flink SQL, one statement to a line, on a mini-cluster in this process. The
 * arguments are settings, as NAME=VALUE. It prints the cost of the last INSERT, from when its job
 * is running, and the totals that a SELECT gives.
 */
public class Flink {
  static final OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      settings.setString(pair[0], pair[1]);
    }
    TableEnvironment stream =
        TableEnvironment.create(
            EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
    List<String> catalogs = new ArrayList<>();
    String cost = "";
    String totals = "{}";
    BufferedReader script = new BufferedReader(new InputStreamReader(System.in));
    for (String sql = script.readLine(); sql != null; sql = script.readLine()) {
      if (sql.startsWith("INSERT")) {
        cost = time(stream.executeSql(sql));
      } else if (sql.startsWith("SELECT")) {
        totals = total(catalogs, sql);
      } else {
        stream.executeSql(sql);
        if (sql.startsWith("CREATE CATALOG")) {
          catalogs.add(sql);
        }
      }
    }
    System.out.println("{" + cost + ",\"Totals\":" + totals + "}");
    System.exit(0);
  }

  static String time(TableResult result) throws Exception {
    JobClient job = result.getJobClient().orElseThrow();
    while (job.getJobStatus().get().ordinal() < JobStatus.RUNNING.ordinal()) {
      Thread.sleep(5);
    }
    long wall = System.nanoTime();
    long cpu = SYSTEM.getProcessCpuTime();
    job.getJobExecutionResult().get();
    return "\"Wall\":" + (System.nanoTime() - wall) + ",\"CPU\":" + (SYSTEM.getProcessCpuTime() - cpu);
  }

  static String total(List<String> catalogs, String sql) {
    Configuration own = new Configuration();
    own.setString("rest.bind-address", "127.0.0.1");
    TableEnvironment batch =
        TableEnvironment.create(
            EnvironmentSettings.newInstance().inBatchMode().withConfiguration(own).build());
    catalogs.forEach(batch::executeSql);
    Row row = batch.executeSql(sql).collect().next();
    return String.format(
        "{\"Rows\":%s,\"Versions\":%s,\"Cents\":%s,\"Mix\":%s}",
        row.getField(0), row.getField(1), row.getField(2), row.getField(3));
  }
}
