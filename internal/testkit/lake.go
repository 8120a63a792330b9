// Package testkit runs nilas's parts together for tests.
package testkit

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/output"
	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// Must returns a value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails wants an error that says all the given things.
func Fails(t testing.TB, err error, says ...string) {
	t.Helper()
	for _, part := range says {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

// A Lake is a warehouse with one table in it, and a pipeline's settings for that.
// Each method works through a new handle, as another process would.
type Lake struct {
	T        testing.TB
	Name     string
	Config   snapshot.Config
	Pipeline pipeline.Config
}

// NewLake returns a local warehouse for a table with a key and perhaps an ordering column.
func NewLake(t testing.TB, orderBy string, key ...string) *Lake {
	return &Lake{T: t, Name: "test.rows", Config: snapshot.Config{Warehouse: t.TempDir()}, Pipeline: pipeline.Config{
		Definition:   writer.Definition{Key: key, OrderBy: orderBy, Append: len(key) == 0},
		DeleteColumn: model.DeleteColumn, DeleteValue: "d", Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
}

// LakeFor returns a local warehouse for a history's table.
func LakeFor(t testing.TB, h *model.History) *Lake {
	return NewLake(t, h.OrderBy, h.Key...).Declare(h.Types()...)
}

// Declare adds declarations of the form name=type.
func (l *Lake) Declare(declarations ...string) *Lake {
	l.Pipeline.Types = maps.Collect(maps.All(l.Pipeline.Types))
	for _, d := range declarations {
		name, spelling, _ := strings.Cut(d, "=")
		l.Pipeline.Types[name] = Must(types.ParseType(spelling))
	}
	return l
}

// With returns the same lake, reached through an interceptor.
func (l *Lake) With(intercept snapshot.Interceptor) *Lake {
	other := *l
	other.Config.Intercept = &intercept
	return &other
}

// Catalog returns a connection that lasts until the test ends.
func (l *Lake) Catalog() *snapshot.Catalog {
	l.T.Helper()
	catalog, err := snapshot.OpenCatalog(l.T.Context(), l.Config)
	Check(l.T, err)
	l.T.Cleanup(func() { Check(l.T, catalog.Close()) })
	return catalog
}

// Table returns a new handle.
func (l *Lake) Table() *snapshot.Table { return Must(l.Catalog().Table(l.Name)) }

// Head returns the table's current view.
func (l *Lake) Head() *snapshot.View {
	l.T.Helper()
	view, err := l.Catalog().Load(l.T.Context(), l.Name)
	Check(l.T, err)
	return view
}

// Load runs the pipeline over text, or over the files that load names.
func (l *Lake) Load(text []byte, load pipeline.Load) (pipeline.Summary, error) {
	config := l.Pipeline
	if config.Table, load.Stdin = l.Table(), bytes.NewReader(text); load.Names == nil {
		load.Names = []string{"-"}
	}
	return pipeline.Files(l.T.Context(), config, load)
}

// Ingest loads records.
func (l *Lake) Ingest(records ...model.Row) pipeline.Summary {
	l.T.Helper()
	return l.IngestText(string(model.Lines(records...)))
}

// IngestText loads lines of JSON.
func (l *Lake) IngestText(lines ...string) pipeline.Summary {
	l.T.Helper()
	summary, err := l.Load([]byte(strings.Join(lines, "\n")), pipeline.Load{})
	Check(l.T, err)
	return summary
}

// Writer returns a writer that lasts until the test ends.
func (l *Lake) Writer() *writer.Writer {
	l.T.Helper()
	w, err := writer.New(l.T.Context(), l.Table(), l.Pipeline.Definition, l.Pipeline.Memory)
	Check(l.T, err)
	l.T.Cleanup(func() { Check(l.T, w.Close()) })
	return w
}

// Maintain does what nilas compact does.
func (l *Lake) Maintain(full bool, clean snapshot.CleanOptions) (admin.Maintenance, error) {
	table := l.Table()
	return admin.Maintain(l.T.Context(), table, compaction.NewWorker(table), full, clean)
}

// Compact is Maintain that must work.
func (l *Lake) Compact(full bool) admin.Maintenance {
	l.T.Helper()
	m, err := l.Maintain(full, snapshot.CleanOptions{})
	Check(l.T, err)
	return m
}

// Set changes a table property.
func (l *Lake) Set(name, value string) {
	l.T.Helper()
	Check(l.T, admin.SetProperties(l.T.Context(), l.Table(), map[string]string{name: value}))
}

// Status returns what nilas status would.
func (l *Lake) Status() admin.Status { return Must(admin.StatusOf(l.T.Context(), l.Head())) }

// RowsOf returns a batch as JSON would give it.
func RowsOf(batch *types.Vector) []model.Row {
	var out bytes.Buffer
	if err := Must(output.New(context.Background(), "jsonl", &out, batch.Field)).Prepare(batch)(); err != nil {
		panic(err)
	}
	return model.Parse(out.Bytes())
}

// Scan returns a view's rows that match a condition, which may be empty.
func Scan(ctx context.Context, view *snapshot.View, where string) (rows []model.Row, err error) {
	q, err := scan.NewQuery(view.Schema, nil, where, false)
	if err != nil {
		return nil, err
	}
	tasks, err := scan.Plan(ctx, view, q)
	if err != nil {
		return nil, err
	}
	for b, err := range scan.Batches(ctx, view.Source, tasks, q) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, RowsOf(&b.Rows)...)
	}
	return rows, nil
}

// Same fails the test unless two sets of rows are equal.
func Same(t testing.TB, what string, got, want []model.Row) {
	t.Helper()
	if diff := model.Diff(got, want); diff != "" {
		t.Fatalf("%s: %s", what, diff)
	}
}

// Expect wants the table to have just these rows, and to pass nilas verify.
func (l *Lake) Expect(want []model.Row) {
	l.T.Helper()
	head := l.Head()
	got, err := Scan(l.T.Context(), head, "")
	Check(l.T, err)
	Same(l.T, "nilas scan", got, want)
	if verdict := Must(admin.Verify(l.T.Context(), head)); len(verdict.Faults) > 0 {
		l.T.Fatal(strings.Join(verdict.Faults, "\n"))
	}
}

// ExpectText is Expect for lines of JSON.
func (l *Lake) ExpectText(lines ...string) {
	l.T.Helper()
	l.Expect(model.Parse([]byte(strings.Join(lines, "\n"))))
}
