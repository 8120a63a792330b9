package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/internal/testkit/tools"
)

// A sink is one of Flink's table formats.
type sink struct {
	jars func() (string, error)
	// catalog has a place for the warehouse.
	catalog, table string
	// checksItself says that Spark cannot read the table.
	checksItself bool
}

var (
	icebergSink = sink{
		jars: tools.FlinkIceberg,
		catalog: "'type'='iceberg', 'catalog-impl'='org.apache.iceberg.jdbc.JdbcCatalog', 'jdbc.schema-version'='V1', " +
			"'uri'='jdbc:sqlite:%[1]s/catalog.db?busy_timeout=30000', 'warehouse'='file://%[1]s'",
		table: "'write.upsert.enabled'='true', 'write.distribution-mode'='hash', " + likeCompression,
	}
	paimonSink = sink{
		jars: tools.FlinkPaimon, catalog: "'type'='paimon', 'warehouse'='file://%s/paimon'", checksItself: true,
		table: "'bucket'='{buckets}', 'write-only'='true', 'file.format'='parquet', 'file.compression'='zstd', 'file.compression.zstd-level'='1'",
	}
)

// flink runs a job that warms the JVM up, and then the one that counts.
func (a *arena) flink(s sink, l lap, table string) (report, error) {
	jars, err := s.jars()
	if err != nil {
		return report{}, err
	}
	// Compiling apart keeps the compiler out of the job's memory.
	if out, err := exec.Command("javac", "-proc:none", "-d", a.folder, "-cp", jars+"/*", filepath.Join(tools.Root(), "bench/java/Flink.java")).CombinedOutput(); err != nil {
		return report{}, fmt.Errorf("compiling Flink's harness: %w\n%s", err, out)
	}
	script := []string{"CREATE CATALOG nilas WITH (" + fmt.Sprintf(s.catalog, a.warehouse) + ")", "CREATE DATABASE IF NOT EXISTS nilas.bench"}
	script = append(script, a.flinkJob(s, l.Shape, l.warmUp, table+"_warm_up")...)
	if script = append(script, a.flinkJob(s, l.Shape, l.topic, table)...); s.checksItself {
		script = append(script, totalsQuery+"nilas."+table)
	}
	command := exec.Command("java", l.javaHeap(), "-cp", a.folder+":"+jars+"/*", "Flink",
		fmt.Sprint("parallelism.default=", cores()), "execution.checkpointing.interval="+raceInterval.String(), "pipeline.object-reuse=true",
		"table.exec.sink.upsert-materialize=NONE", "rest.bind-address=127.0.0.1", "restart-strategy.type=none")
	for opened := range strings.FieldsSeq("lang lang.reflect io net nio text time util util.concurrent util.concurrent.atomic util.concurrent.locks") { // as Flink's own scripts do
		command.Args = slices.Insert(command.Args, 1, "--add-opens=java.base/java."+opened+"=ALL-UNNAMED")
	}
	command.Stdin = strings.NewReader(strings.Join(script, "\n"))
	return ask(command)
}

// flinkJob reads plain JSON. The upsert-kafka connector would add a stateful step that no sink here needs.
func (a *arena) flinkJob(s sink, shape orders.Shape, topic, table string) []string {
	columns, source := orders.Columns+shape.Columns, strings.ReplaceAll(table, ".", "_")
	partitioning, buckets := "", cores()
	if shape.Partition != "" {
		partitioning, buckets = "PARTITIONED BY ("+shape.Partition+")", 1
	}
	return []string{
		fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector'='kafka', 'topic'='%s', 'properties.bootstrap.servers'='%s', 'scan.startup.mode'='earliest-offset', "+
			"'scan.bounded.mode'='latest-offset', 'format'='json', 'json.timestamp-format.standard'='ISO-8601')", source, columns, topic, a.broker.address),
		fmt.Sprintf("CREATE TABLE nilas.%s (%s, PRIMARY KEY (%s) NOT ENFORCED) %s WITH (%s)", table, columns, shape.Key, partitioning, strings.ReplaceAll(s.table, "{buckets}", fmt.Sprint(buckets))),
		fmt.Sprintf("INSERT INTO nilas.%s SELECT * FROM %s", table, source),
	}
}
