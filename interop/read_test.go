//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
)

var allEngines = []string{"spark", "pyiceberg", "duckdb"}

// filterable are the columns whose literals and comparisons mean the same in every engine.
var filterable = slices.DeleteFunc(slices.Clone(model.Columns), func(c model.Column) bool {
	return !slices.Contains([]string{"flag", "small", "big", "price", "amount", "day", "local", "instant", "name"}, c.Name)
})

func TestEnginesReadTheModelsRows(t *testing.T) {
	for n := range 2 * len(model.Partitionings) {
		version, partitioning := 2+n%2, model.Partitionings[n/2]
		t.Run(fmt.Sprintf("v%d %s", version, partitioning), func(t *testing.T) {
			h := model.NewHistory(uint64(n), model.Columns[:len(model.Columns)-3])
			l := shared(LakeFor(t, h))
			l.Pipeline.FormatVersion, l.Pipeline.PartitionBy, l.Pipeline.CommitRows, h.Keys = version, partitioning, 150, 200
			early := l.Ingest(h.Batch(300)...).SnapshotID
			earlyRows := h.Rows()
			if n%4 < 2 {
				l.Compact(true)
			}
			h.Columns = model.Columns
			l.Declare(h.Types()...).Ingest(h.Batch(150)...)
			l.Expect(h.Rows())
			for _, engine := range allEngines {
				request{Engine: engine, Table: l.Name}.expect(t, h.Rows())
				request{Engine: engine, Table: l.Name, Snapshot: early}.expect(t, earlyRows)
				for range 4 {
					c := model.RandomCondition(h.Random, filterable, 0)
					// PyIceberg has its own rules for nulls under negation, and for escapes.
					if engine != "pyiceberg" || !strings.ContainsAny(c.SQL, "\\\t") && !strings.Contains(c.SQL, "NOT IN") && !strings.Contains(c.SQL, "<>") {
						request{Engine: engine, Table: l.Name, Where: c.SQL}.expect(t, c.Filter(h.Rows()))
					}
				}
			}
		})
	}
}

// Spark reads in vectors only where no column is nested. The table is large
// enough for several pages, with and without dictionaries.
func TestFlatTablesOfManyPages(t *testing.T) {
	for _, version := range []int{2, 3} {
		h := model.NewHistory(0, slices.DeleteFunc(slices.Clone(model.Columns), func(c model.Column) bool { return strings.Contains(c.Type, "<") }))
		l := shared(LakeFor(t, h))
		l.Pipeline.FormatVersion, l.Pipeline.CommitRows, h.Keys = version, 16_000, 30_000
		l.Ingest(h.Batch(16_000)...)
		l.Compact(true)
		l.Ingest(h.Batch(2000)...)
		if plan := fmt.Sprint(sql(l, "EXPLAIN SELECT * FROM $t")); !strings.Contains(plan, "ColumnarToRow") {
			t.Fatal("Spark is not reading in vectors:", plan)
		}
		for _, engine := range allEngines {
			request{Engine: engine, Table: l.Name}.expect(t, h.Rows())
			for _, row := range h.Rows()[:3] { // which asks the bloom filters
				request{Engine: engine, Table: l.Name, Where: fmt.Sprint("id = ", row["id"])}.expect(t, []model.Row{row})
			}
		}
	}
}

func TestTypesThatSparkLacks(t *testing.T) {
	for _, c := range []struct {
		version int
		columns []model.Column
		engines []string
	}{
		{2, []model.Column{model.TimeColumn}, []string{"pyiceberg", "duckdb"}},
		{3, []model.Column{model.TimeColumn, model.NanoColumns[0]}, []string{"pyiceberg", "duckdb"}},
		{3, model.NanoColumns, []string{"pyiceberg"}},
	} {
		h := model.NewHistory(1, c.columns)
		l := shared(LakeFor(t, h))
		l.Pipeline.FormatVersion, l.Pipeline.CommitRows = c.version, 100
		l.Ingest(h.Batch(300)...)
		for _, engine := range c.engines {
			request{Engine: engine, Table: l.Name}.expect(t, h.Rows())
		}
		// Should a release of Spark read them, they belong among the others.
		if _, err := (request{Engine: "spark", Table: l.Name}).try(); err == nil {
			t.Errorf("Spark reads %s", l.Status().Columns)
		}
	}
}

// With every other file gone, a query works only if our statistics prune them.
func TestEnginesPruneOnOurStatistics(t *testing.T) {
	l := shared(NewLake(t, "", "id"))
	l.Pipeline.CommitRows = 1
	rows := []string{`{"id":1,"name":"a","at":"2026-01-01T00:00:00Z"}`, `{"id":2,"name":"b","at":"2026-01-02T00:00:00Z"}`}
	l.IngestText(rows...)
	head := l.Head()
	Check(t, head.Source.Store.Remove(t.Context(), Must(head.FileSet(t.Context(), nil)).Data()[0].Path))
	for _, engine := range allEngines {
		if _, err := (request{Engine: engine, Table: l.Name}).try(); err == nil {
			t.Errorf("%s does not miss the file", engine)
		}
		for _, where := range []string{"id > 1", "name = 'b'", `"at" >= '2026-01-01T12:00:00+00:00'`} {
			if engine == "spark" {
				where = strings.ReplaceAll(where, `"`, "`")
			}
			request{Engine: engine, Table: l.Name, Where: where}.expect(t, model.Parse([]byte(rows[1])))
		}
	}
}

func TestPyIcebergLosesNullNestsFromSparkToo(t *testing.T) {
	l := shared(NewLake(t, ""))
	create(l, 2, "(a array<struct<x:int>>, m map<string,struct<x:int>>)")
	sql(l, "INSERT INTO $t VALUES (NULL, NULL)")
	l.ExpectText(`{}`)
	request{Engine: "pyiceberg", Table: l.Name}.expect(t, model.Parse([]byte(`{"a":[],"m":{}}`)))
}
