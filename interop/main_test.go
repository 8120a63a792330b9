//go:build interop

package interop

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/testkit/tools"
	"github.com/nilas-io/nilas/snapshot"
)

var (
	long = flag.Bool("long", false, "run the long forms of the tests")

	// All local tables share one warehouse, so that one Spark serves them.
	warehouse string
	engines   struct {
		sync.Mutex
		requests io.WriteCloser
		replies  *bufio.Reader
	}
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	folder := Must(os.MkdirTemp("", "nilas-interop-"))
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	Must(tools.Build(folder))
	warehouse = filepath.Join(folder, "warehouse")
	err = errors.Join(os.Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH")), os.Unsetenv("NILAS_CATALOG"))
	for name, value := range fakes3.Environment {
		err = errors.Join(err, os.Setenv(name, value))
	}
	err = errors.Join(err, Must(snapshot.OpenCatalog(context.Background(), snapshot.Config{Warehouse: warehouse})).Close())

	server := Must(tools.Script("interop/python/engines.py", warehouse, Must(tools.SparkJars())))
	server.Dir, server.Stderr = folder, Must(os.Create(filepath.Join(folder, "engines.log")))
	engines.requests, engines.replies = Must(server.StdinPipe()), bufio.NewReader(Must(server.StdoutPipe()))
	if err := errors.Join(err, server.Start()); err != nil {
		return err
	}
	m.Run()
	if err := errors.Join(engines.requests.Close(), server.Wait()); err != nil {
		return fmt.Errorf("the engines: %w\n%s", err, Must(os.ReadFile(filepath.Join(folder, "engines.log"))))
	}
	return nil
}

// A request asks an engine for a table's rows, or Spark to run some SQL.
type request struct {
	Engine, Table, Columns, Where, SQL string
	Snapshot                           int64
}

func (r request) try() ([]model.Row, error) {
	engines.Lock()
	defer engines.Unlock()
	if r.Columns == "" {
		r.Columns = "*"
	}
	var reply struct{ Rows, Error string }
	if err := json.NewEncoder(engines.requests).Encode(r); err != nil {
		return nil, err
	}
	line, err := engines.replies.ReadBytes('\n')
	if err = errors.Join(err, json.Unmarshal(line, &reply)); err != nil || reply.Error != "" {
		return nil, errors.Join(err, fmt.Errorf("%+v: %s", r, reply.Error))
	}
	return model.Parse([]byte(reply.Rows)), nil
}

func (r request) expect(t testing.TB, want []model.Row) {
	t.Helper()
	got, err := r.try()
	if r.Engine == "pyiceberg" {
		got, want = withoutEmptyNests(got), withoutEmptyNests(want)
	}
	if err != nil {
		t.Error(err)
	} else if diff := model.Diff(got, want); diff != "" {
		t.Errorf("%+v: %s", r, diff)
	}
}

// withoutEmptyNests makes an empty list or map of structs null. PyIceberg cannot
// tell them apart, whoever wrote them: see TestPyIcebergLosesNullNestsFromSparkToo.
func withoutEmptyNests(rows []model.Row) (out []model.Row) {
	for _, row := range rows {
		row = maps.Clone(row)
		for _, name := range []string{"path", "labels"} {
			if text := model.Canonical(row[name]); text == "[]" || text == "{}" {
				delete(row, name)
			}
		}
		out = append(out, row)
	}
	return out
}

// sql runs statements in Spark, with $t for the lake's table, and returns the last one's rows.
func sql(l *Lake, statements ...string) (rows []model.Row) {
	l.T.Helper()
	for _, statement := range statements {
		var err error
		rows, err = request{Engine: "spark", SQL: strings.ReplaceAll(statement, "$t", l.Name)}.try()
		Check(l.T, err)
	}
	return rows
}

// addCatalog gives Spark another catalog, whose files are in an S3 server.
func addCatalog(l *Lake, name string, settings map[string]string, s3 string) {
	maps.Copy(settings, map[string]string{
		"": "org.apache.iceberg.spark.SparkCatalog", ".io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
		".s3.endpoint": s3, ".s3.path-style-access": "true", ".client.region": fakes3.Environment["AWS_REGION"],
	})
	for setting, value := range settings {
		sql(l, fmt.Sprintf("SET `spark.sql.catalog.%s%s`=`%s`", name, setting, value))
	}
}

// agree wants nilas and Spark both to read these rows.
func agree(l *Lake, want []model.Row) {
	l.T.Helper()
	l.Expect(want)
	request{Engine: "spark", Table: l.Name}.expect(l.T, want)
}

var names atomic.Int32

// uniqueName returns a name for a table or topic.
func uniqueName(t testing.TB) string {
	return fmt.Sprint(strings.ToLower(regexp.MustCompile(`\W+`).ReplaceAllString(t.Name(), "_")), "_", names.Add(1))
}

// shared moves a lake into the warehouse that the engines read.
func shared(l *Lake) *Lake {
	l.Config.Warehouse, l.Name = warehouse, "test."+uniqueName(l.T)
	return l
}
