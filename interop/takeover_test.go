//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/pipeline"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/testkit/tools"
)

func eachVersion(t *testing.T, test func(t *testing.T, l *Lake, version int)) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, shared(NewLake(t, "v", "id")), version) })
	}
}

func create(l *Lake, version int, definition string, properties ...string) {
	properties = append(properties, fmt.Sprintf("'format-version'='%d', 'write.delete.mode'='merge-on-read', 'write.update.mode'='merge-on-read'", version))
	sql(l, "CREATE NAMESPACE IF NOT EXISTS test", "CREATE TABLE $t "+definition+" TBLPROPERTIES ("+strings.Join(properties, ",")+")")
}

// modelOfSpark returns a model that starts from what Spark reads, and wants nilas to read the same.
func modelOfSpark(l *Lake) *model.Table {
	rows, m := sql(l, "SELECT * FROM $t"), &model.Table{Key: []string{"id"}, OrderBy: "v"}
	l.Expect(rows)
	for _, row := range rows {
		m.Apply(row)
	}
	return m
}

func ingest(l *Lake, m *model.Table, lines ...string) {
	l.IngestText(lines...)
	for _, row := range model.Parse([]byte(strings.Join(lines, "\n"))) {
		m.Apply(row)
	}
}

func TestTakingOverSparksTable(t *testing.T) {
	eachVersion(t, func(t *testing.T, l *Lake, version int) {
		create(l, version, `(id int NOT NULL, v bigint, old_name string NOT NULL, ratio float, price decimal(9,2), at timestamp, gone string, op string,
			items array<struct<sku:string,n:int>>, attributes map<string,binary>) PARTITIONED BY (days(at))`, "'write.delete.granularity'='partition'")
		insert := `INSERT INTO $t SELECT id, 5, concat('n', id %% 3), id / 4, id * 1.25 - 40, timestamp_seconds(id * 3000), %s NULL,
			array(named_struct('sku', 'a', 'n', id), NULL), map('k', X'00ff') FROM range(%d, %d)`
		sql(l, fmt.Sprintf(insert, "'x',", 0, 100), "DELETE FROM $t WHERE id % 10 = 0",
			"ALTER TABLE $t ALTER COLUMN id TYPE bigint", "ALTER TABLE $t ALTER COLUMN ratio TYPE double", "ALTER TABLE $t ALTER COLUMN price TYPE decimal(22,2)",
			"ALTER TABLE $t RENAME COLUMN old_name TO name", "ALTER TABLE $t DROP COLUMN gone",
			"ALTER TABLE $t DROP PARTITION FIELD days(at)", "ALTER TABLE $t ADD PARTITION FIELD bucket(2, id)", "ALTER TABLE $t WRITE ORDERED BY name DESC, price",
			fmt.Sprintf(insert, "", 100, 150), "UPDATE $t SET v = 6 WHERE id % 7 = 0")
		m := modelOfSpark(l)

		_, err := l.Load([]byte(`{"id":1,"v":9}`), pipeline.Load{})
		Fails(t, err, "field name", "requires it")
		ingest(l, m, `{"id":1,"v":9,"name":"new","price":12345678901234567890.12}`, `{"id":2,"v":4,"name":"late"}`, `{"id":3,"v":5,"op":"d"}`,
			`{"id":7,"v":5,"name":"late"}`, `{"id":10,"v":1,"name":"back"}`, `{"id":101,"v":7,"name":"wider","items":[{"n":1,"colour":"red"}],"extra":true}`)
		agree(l, m.Rows())
		l.Compact(true)
		agree(l, m.Rows())
		if files := sql(l, "SELECT DISTINCT content, spec_id FROM $t.files"); len(files) != 1 || l.Head().FormatVersion() != version {
			t.Error("old specs or deletes are left:", files)
		}
		disorder := sql(l, `SELECT * FROM (SELECT name, lag(name) OVER (PARTITION BY _file ORDER BY _pos) AS before FROM $t) WHERE before < name`)
		Same(t, "rows out of the table's sort order", disorder, nil)
	})
}

func TestTakingOverFromAnEqualityDeleteWriter(t *testing.T) {
	for _, upgrade := range []bool{false, true} {
		l, m, random := shared(NewLake(t, "v", "id")), &model.Table{Key: []string{"id"}, OrderBy: "v"}, rand.New(rand.NewPCG(1, 1))
		create(l, 2, "(id bigint NOT NULL, v bigint, op string)")
		var script strings.Builder
		for v := range 600 {
			if id := random.IntN(200); random.IntN(8) == 0 {
				fmt.Fprintln(&script, "delete", id)
				m.Remove(model.Row{"id": model.Int(id)})
			} else {
				fmt.Fprintln(&script, "upsert", id, v)
				m.Apply(model.Row{"id": model.Int(id), "v": model.Int(v)})
			}
			if v%150 == 149 {
				fmt.Fprintln(&script, "commit")
			}
		}
		hadoop := Must(filepath.Glob(filepath.Join(Must(tools.Python()), "lib", "*", "site-packages", "pyspark", "jars")))
		writer := tools.Java(append([]string{Must(tools.SparkJars())}, hadoop...), filepath.Join("java", "UpsertWriter.java"), warehouse, l.Name)
		writer.Stdin = strings.NewReader(script.String())
		if mustRun(t, writer); len(sql(l, "SELECT DISTINCT content FROM $t.delete_files")) != 2 {
			t.Fatal("the table should have both position and equality deletes")
		}
		if upgrade {
			sql(l, "ALTER TABLE $t SET TBLPROPERTIES ('format-version'='3')")
		}
		agree(l, m.Rows())
		for id := 0; id < 200; id += 40 {
			ingest(l, m, fmt.Sprintf(`{"id":%d,"v":700}`, id), fmt.Sprintf(`{"id":%d,"v":700,"op":"d"}`, id+1))
		}
		agree(l, m.Rows())
		l.Compact(false)
		agree(l, m.Rows())
		request{Engine: "pyiceberg", Table: l.Name}.expect(t, m.Rows()) // which cannot read equality deletes
	}
}

func TestDuplicateKeysStopATakeover(t *testing.T) {
	l := shared(NewLake(t, "v", "id"))
	create(l, 2, "(id bigint, v bigint)")
	sql(l, "INSERT INTO $t VALUES (1, 2), (1, 1), (2, NULL), (NULL, 1), (NULL, 2), (0, 1)", "INSERT INTO $t VALUES (1, 0), (2, 1)")
	_, err := l.Load([]byte(`{"id":3,"v":1}`), pipeline.Load{})
	Fails(t, err, "3 of its rows repeat", "--dedupe")
	l.Pipeline.Dedupe = true
	l.IngestText(`{"id":3,"v":1}`)
	agree(l, model.Parse([]byte(`{"id":0,"v":1} {"id":1,"v":2} {"id":2,"v":1} {"id":3,"v":1} {"v":1} {"v":2}`)))
}

func TestAVersion1TableIsReadAndLeftAlone(t *testing.T) {
	l := shared(NewLake(t, "v", "id"))
	create(l, 1, "(id bigint, v bigint)")
	sql(l, "INSERT INTO $t VALUES (1, 2), (1, 1)")
	Same(t, "nilas scan", l.Run(nil, "scan"), sql(l, "SELECT * FROM $t"))
	_, err := l.Load([]byte(`{"id":3,"v":1}`), pipeline.Load{})
	Fails(t, err, "format version 1")
	sql(l, "ALTER TABLE $t SET TBLPROPERTIES ('format-version'='3')")
	l.Pipeline.Dedupe = true
	l.IngestText(`{"id":3,"v":1}`)
	agree(l, model.Parse([]byte(`{"id":1,"v":2} {"id":3,"v":1}`)))
}

// Files that were added in place have no field IDs, INT96 timestamps, and their
// partition's value only in the manifest.
func TestImportedParquetFiles(t *testing.T) {
	l, folder := shared(NewLake(t, "v", "id")), t.TempDir()
	create(l, 2, "(id bigint, v bigint, at timestamp, tags array<string>, city string) PARTITIONED BY (city)")
	sql(l, fmt.Sprintf("INSERT OVERWRITE DIRECTORY '%s/city=Oulu' USING parquet SELECT id, 1L AS v, timestamp_micros(id * 1000003) AS at, array('a') AS tags FROM range(20)", folder),
		fmt.Sprintf("CALL system.add_files('$t', '`parquet`.`%s`')", folder), "ALTER TABLE $t RENAME COLUMN tags TO labels")
	m := modelOfSpark(l)
	ingest(l, m, `{"id":1,"v":2,"city":"Nuuk"}`)
	l.Compact(true)
	agree(l, m.Rows())
}

// Spark has no SQL for defaults, so the column is added as Iceberg's API would add it.
func TestDefaults(t *testing.T) {
	l := shared(NewLake(t, "v", "id"))
	create(l, 3, "(id bigint, v bigint)")
	sql(l, "INSERT INTO $t VALUES (1, 1)")
	schema := iceberg.NewSchema(1, append(l.Head().Metadata().CurrentSchema().Fields(),
		iceberg.NestedField{ID: 3, Name: "tier", Type: iceberg.PrimitiveTypes.String, Required: true, InitialDefault: "old", WriteDefault: "new"},
		iceberg.NestedField{ID: 4, Name: "limit", Type: iceberg.PrimitiveTypes.Int64, InitialDefault: int64(1<<53 - 1), WriteDefault: int64(5_000_000)})...)
	l.UpdateAsAnotherEngine(table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(1))
	l.IngestText(`{"id":2,"v":1}`, `{"id":3,"v":1,"tier":"gold","limit":null,"note":"x"}`)
	want := model.Parse([]byte(`{"id":1,"v":1,"tier":"old","limit":9007199254740991} {"id":2,"v":1,"tier":"new","limit":5000000} {"id":3,"v":1,"tier":"gold","note":"x"}`))
	agree(l, want)
	l.Compact(true)
	agree(l, want)
}
