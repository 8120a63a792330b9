package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nilas-io/nilas/internal/testkit/tools"
	"github.com/nilas-io/nilas/snapshot"
)

// A worker is a standalone Kafka Connect on loopback.
type worker struct {
	*arena
	command *exec.Cmd
	address string
}

// connect appends the topic to a table, which is less than the others do. The
// judge picks each order's last event.
func (a *arena) connect(ctx context.Context, l lap, table string) (r report, err error) {
	jars, err := tools.Connect()
	ports, portErr := tools.FreePorts(1)
	if err := cmp.Or(err, portErr); err != nil {
		return r, err
	}
	w, settings := &worker{arena: a, address: fmt.Sprint("http://127.0.0.1:", ports[0])}, filepath.Join(a.folder, "connect.properties")
	if err := os.WriteFile(settings, fmt.Appendf(nil, `bootstrap.servers=%s
listeners=%s
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
offset.storage.file.filename=%s/connect.offsets
plugin.discovery=service_load
# A task hears of a commit only between polls, which last until the next flush once the topic is drained.
offset.flush.interval.ms=250
consumer.max.poll.records=5000
`, a.broker.address, w.address, a.folder), 0o600); err != nil {
		return r, err
	}
	w.command = exec.Command("java", l.javaHeap(), "-cp", jars+"/*", "org.apache.kafka.connect.cli.ConnectStandalone", settings)
	if err := w.command.Start(); err != nil {
		return r, err
	}
	defer func() { _ = errors.Join(w.command.Process.Kill(), w.command.Wait()) }()
	if _, err := w.sink(ctx, l, l.warmUp, a.newTable(), min(l.events, warmUpEvents)); err != nil {
		return r, err
	}
	if r.cost, err = w.sink(ctx, l, l.topic, table, l.events); err != nil {
		return r, err
	}
	return r, a.spark.judge(&r, table, "(SELECT order_id, max(version) AS version, max_by(amount, version) AS amount FROM "+table+" GROUP BY order_id)", l.want)
}

// sink runs one connector, and times it from when it is running until the table has every event.
func (w *worker) sink(ctx context.Context, l lap, topic, table string, events int) (c cost, err error) {
	name := strings.ReplaceAll(table, ".", "-")
	_, err = kadm.NewClient(w.broker.client).CreateTopic(ctx, 1, 1, nil, name)
	catalog, catalogErr := snapshot.OpenCatalog(ctx, snapshot.Config{Warehouse: w.warehouse})
	if err := cmp.Or(err, catalogErr, w.spark.create(table, l.Shape)); err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, catalog.Close()) }()
	config, _ := json.Marshal(map[string]string{
		"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector", "tasks.max": fmt.Sprint(cores()), "topics": topic, "iceberg.tables": table,
		"iceberg.control.topic": name, "iceberg.control.commit.interval-ms": fmt.Sprint(raceInterval.Milliseconds()), "iceberg.kafka.auto.offset.reset": "earliest",
		"iceberg.catalog": "nilas", "iceberg.catalog.catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog", "iceberg.catalog.jdbc.schema-version": "V1",
		"iceberg.catalog.uri": "jdbc:sqlite:" + w.warehouse + "/catalog.db?busy_timeout=30000", "iceberg.catalog.warehouse": "file://" + w.warehouse,
	})
	var status string
	if err := await(2*time.Minute, func() (bool, error) {
		if _, err := w.call(ctx, http.MethodGet, name, nil); err != nil { // or the worker has not started
			_, _ = w.call(ctx, http.MethodPut, name+"/config", config)
		}
		status, _ = w.call(ctx, http.MethodGet, name+"/status", nil)
		return strings.Count(status, `"RUNNING"`) > cores(), nil
	}); err != nil {
		return c, fmt.Errorf("%w: %s", err, status)
	}
	handle, _ := catalog.Table(table) // Spark has accepted the name
	began, cpu := time.Now(), cpuOfProcess(w.command.Process.Pid)
	if err = await(time.Hour, func() (bool, error) {
		if status, _ = w.call(ctx, http.MethodGet, name+"/status", nil); strings.Contains(status, `"FAILED"`) {
			return false, errors.New(status)
		}
		head, err := handle.Refresh(ctx)
		return err == nil && head.Snapshot != nil && head.Snapshot.Summary.Properties.GetInt("total-records", 0) >= events, err
	}); err != nil {
		return c, err
	}
	c = cost{Wall: time.Since(began), CPU: cpuOfProcess(w.command.Process.Pid) - cpu}
	c.Peak, _ = peakOf(w.command.Process.Pid)
	_, err = w.call(ctx, http.MethodDelete, name, nil)
	return c, err
}

func (w *worker) call(ctx context.Context, method, path string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, w.address+"/connectors/"+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	reply, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s %s: %s", method, path, reply)
	}
	return string(reply), err
}
