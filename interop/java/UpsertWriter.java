import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.BaseTaskWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.io.WriteResult;
import org.apache.iceberg.jdbc.JdbcCatalog;

/**
 * Upserts into an unpartitioned table of (id, v) through the equality-delete writer that Flink's
 * sink is built on. Arguments: the warehouse and the table. Input lines: "upsert ID V", "delete
 * ID" or "commit".
 */
public class UpsertWriter extends BaseTaskWriter<Record> {
  private final BaseEqualityDeltaWriter delta;

  UpsertWriter(Table table, Schema key) {
    super(
        table.spec(),
        FileFormat.PARQUET,
        new GenericFileWriterFactory.Builder(table)
            .equalityFieldIds(new int[] {key.findField("id").fieldId()})
            .equalityDeleteRowSchema(key)
            .build(),
        OutputFileFactory.builderFor(table, 0, 0).build(),
        table.io(),
        Long.MAX_VALUE);
    delta =
        new BaseEqualityDeltaWriter(null, table.schema(), key) {
          @Override
          protected StructLike asStructLike(Record row) {
            return row;
          }

          @Override
          protected StructLike asStructLikeKey(Record row) {
            return row;
          }
        };
  }

  @Override
  public void write(Record row) throws IOException {
    delta.write(row);
  }

  @Override
  public void close() throws IOException {
    delta.close();
    super.close();
  }

  public static void main(String[] arguments) throws IOException {
    try (JdbcCatalog catalog = new JdbcCatalog()) {
      catalog.setConf(new Configuration());
      catalog.initialize(
          "nilas",
          Map.of(
              "uri", "jdbc:sqlite:" + arguments[0] + "/catalog.db?busy_timeout=30000",
              "warehouse", arguments[0],
              "jdbc.schema-version", "V1"));
      Table table = catalog.loadTable(TableIdentifier.parse(arguments[1]));
      Schema key = table.schema().select("id");
      UpsertWriter writer = new UpsertWriter(table, key);
      for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
        String[] words = line.split(" ");
        if (words[0].equals("commit")) {
          commit(table, writer.complete());
          writer = new UpsertWriter(table, key);
          continue;
        }
        long id = Long.parseLong(words[1]);
        writer.delta.deleteKey(GenericRecord.create(key).copy("id", id));
        if (words[0].equals("upsert")) {
          writer.write(GenericRecord.create(table.schema()).copy("id", id, "v", Long.parseLong(words[2])));
        }
      }
    }
  }

  private static void commit(Table table, WriteResult files) {
    RowDelta change = table.newRowDelta();
    for (var file : files.dataFiles()) {
      change.addRows(file);
    }
    for (var file : files.deleteFiles()) {
      change.addDeletes(file);
    }
    change.commit();
  }
}
