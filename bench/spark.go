package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/internal/testkit/tools"
)

// A spark is one session on a warehouse. It is a peer, and also the judge of every Iceberg table.
type spark struct {
	command  *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
	log      bytes.Buffer
	process  int // the JVM
}

// A sparkRequest merges a Topic into a Table, scans a Table, or runs SQL.
type sparkRequest struct{ Brokers, Topic, Key, Table, SQL string }

func startSpark(warehouse string) (*spark, error) {
	iceberg, err := tools.SparkJars()
	kafka, kafkaErr := tools.SparkKafka()
	if err := cmp.Or(err, kafkaErr); err != nil {
		return nil, err
	}
	s := new(spark)
	if s.command, err = tools.Script("bench/spark.py", warehouse, iceberg+"/*:"+kafka+"/*"); err != nil {
		return nil, err
	}
	s.command.Stderr = &s.log
	out, err := s.command.StdoutPipe()
	if err == nil {
		s.requests, err = s.command.StdinPipe()
	}
	if err != nil {
		return nil, err
	}
	s.replies = json.NewDecoder(out)
	if err := s.command.Start(); err != nil {
		return nil, err
	}
	if s.replies.Decode(&s.process) != nil {
		err = s.stop()
		return nil, fmt.Errorf("starting Spark: %w\n%s", err, &s.log)
	}
	return s, nil
}

func (s *spark) stop() error { return errors.Join(s.requests.Close(), s.command.Wait()) }

func (s *spark) ask(request sparkRequest) (r report, _ error) {
	began, cpu := time.Now(), cpuOfProcess(s.process)
	if err := json.NewEncoder(s.requests).Encode(request); err != nil || s.replies.Decode(&r.Totals) != nil {
		err = s.stop()
		return r, fmt.Errorf("%+v in Spark: %w\n%s", request, err, &s.log)
	}
	r.cost = cost{Wall: time.Since(began), CPU: cpuOfProcess(s.process) - cpu}
	r.Peak, _ = peakOf(s.process)
	return r, nil
}

// totalsQuery gives orders.Totals in Spark's SQL and in Flink's.
const totalsQuery = "SELECT count(*) AS `Rows`, sum(version) AS Versions, CAST(sum(amount) * 100 AS BIGINT) AS Cents, sum(MOD(order_id * version, 1000003) + CAST(0 AS BIGINT)) AS Mix FROM "

// judge checks rows of a table against the model, and adds the table's size and the time of a full scan to a report.
func (s *spark) judge(r *report, table, rows string, want orders.Totals) error {
	got, err := s.ask(sparkRequest{SQL: totalsQuery + rows})
	if err = cmp.Or(err, compare(got.Totals, want)); err != nil {
		return err
	}
	size, err := s.ask(sparkRequest{SQL: "SELECT CAST(max_by(summary['total-files-size'], committed_at) AS BIGINT) AS `Rows` FROM " + table + ".snapshots"})
	if err != nil {
		return err
	}
	scan, err := s.ask(sparkRequest{Table: table})
	r.Stored, r.Scan = size.Totals.Rows, scan.Wall
	return err
}

func (s *spark) create(table string, shape orders.Shape) error {
	columns, partitioning := strings.NewReplacer("ROW<", "STRUCT<", "TIMESTAMP_LTZ(6)", "TIMESTAMP").Replace(orders.Columns+shape.Columns), ""
	if shape.Partition != "" {
		partitioning = "PARTITIONED BY (" + shape.Partition + ")"
	}
	_, err := s.ask(sparkRequest{SQL: fmt.Sprintf("CREATE TABLE %s (%s) USING iceberg %s TBLPROPERTIES ('format-version'='3', 'write.merge.mode'='merge-on-read', %s)",
		table, columns, partitioning, likeCompression)})
	return err
}

// merge streams a topic into a new merge-on-read table.
func (s *spark) merge(brokers, topic, table string, shape orders.Shape) (report, error) {
	if err := s.create(table, shape); err != nil {
		return report{}, err
	}
	return s.ask(sparkRequest{Brokers: brokers, Topic: topic, Key: shape.Key, Table: table})
}

// likeCompression is the level of zstd that nilas uses, which is quicker than Iceberg's default.
const likeCompression = "'write.parquet.compression-codec'='zstd', 'write.parquet.compression-level'='1'"

func (s *spark) rewrite(table string) (report, error) {
	if _, err := s.ask(sparkRequest{SQL: "ALTER TABLE " + table + " SET TBLPROPERTIES (" + likeCompression + ")"}); err != nil {
		return report{}, err
	}
	return s.ask(sparkRequest{SQL: "CALL nilas.system.rewrite_data_files(table => '" + table + "', options => map('rewrite-all', 'true', 'remove-dangling-deletes', 'true'))"})
}
