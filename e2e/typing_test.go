package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/pipeline"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

func typeOf(l *Lake, column string) string {
	if f := l.Head().Schema.Lookup(column); f != nil {
		return f.TypeName()
	}
	return "none"
}

func TestATypeComesFromAllOfItsFirstCommit(t *testing.T) {
	for _, c := range []struct{ early, late, want, stored string }{
		{`1`, `2`, "long", ""},
		{`1`, `2.5`, "double", ""},
		{`1`, `1e3`, "double", ""},
		{`1`, `123456789012345678901234567890`, "decimal(38,0)", ""},
		{`1`, `"007"`, "string", `"1"`},
		{`true`, `"yes"`, "string", `"true"`},
		{`null`, `false`, "boolean", ""},
		{`"2026-01-31"`, `"2026-02-28"`, "date", ""},
		{`"2026-01-31"`, `"2026-02-30"`, "string", ""},
		{`"2026-01-31T10:00:00"`, `"2026-01-31T10:00:00.25"`, "timestamp", ""},
		{`"2026-01-31T10:00:00Z"`, `"1969-12-31T23:59:59.999999Z"`, "timestamptz", ""},
		{`"2026-01-31T10:00:00Z"`, `"2026-01-31T10:00:00"`, "string", ""},
		{`"2026-01-31T10:00:00Z"`, `"2026-01-31T10:00:00.123456789Z"`, "string", ""},
		{`[]`, `[1,null]`, "list<long>", ""},
		{`[1]`, `[0.5]`, "list<double>", ""},
		{`{"a":1}`, `{"b":[{"c":"x"}],"a":1.5}`, "struct<a:double,b:list<struct<c:string>>>", ""},
	} {
		t.Run(c.early+" then "+c.late, func(t *testing.T) {
			t.Parallel()
			// The two values are several chunks apart.
			lines := func(first int, early string) []byte {
				var text bytes.Buffer
				for id := first; id < first+9000; id++ {
					fmt.Fprintf(&text, `{"id":%d,"x":%s}`+"\n", id, early)
				}
				return fmt.Appendf(text.Bytes(), `{"id":-1,"x":%s}`, c.late)
			}
			want := model.Parse(lines(0, cmp.Or(c.stored, c.early)))
			for _, existing := range []bool{false, true} {
				l := NewLake(t, "", "id")
				if existing {
					l.IngestText(`{"id":0}`)
				}
				l.IngestText(string(lines(0, c.early)))
				if l.Expect(want); typeOf(l, "x") != c.want {
					t.Errorf("the type is %s, want %s", typeOf(l, "x"), c.want)
				}
			}
		})
	}
}

// The first commit here is larger than a segment and than what a pipe holds in
// memory, and its very last record changes the key's type.
func TestALargeFirstCommitIsAtomicAndRetyped(t *testing.T) {
	const records = 160_000
	var text bytes.Buffer
	for id := range records {
		fmt.Fprintf(&text, `{"id":%d,"n":%d,"pad":"%s"}`+"\n", id%(records-10), id, strings.Repeat("x", 1000))
	}
	file := filepath.Join(t.TempDir(), "large.jsonl")
	for _, load := range []pipeline.Load{{}, {Names: []string{file}}} {
		l := NewLake(t, "", "id")
		l.Pipeline.PartitionBy = map[bool]string{true: "bucket(2,id)"}[load.Names == nil]
		run := func(last string) (pipeline.Summary, error) {
			whole := append(text.Bytes(), last...)
			Check(t, os.WriteFile(file, whole, 0o600))
			return l.Load(whole, load)
		}
		_, err := run(`{"id":`)
		Fails(t, err, fmt.Sprint("line ", records+1))
		if _, err := l.Catalog().Load(t.Context(), l.Name); !errors.Is(err, snapshot.ErrNoTable) {
			t.Fatalf("after a bad record the table gives %v", err)
		}
		summary := Must(run(`{"id":"last","n":0.5}`))
		if status := l.Status(); summary.Commits != 1 || status.Rows != records-9 || typeOf(l, "id") != "string" || typeOf(l, "n") != "double" {
			t.Fatalf("%+v gave %+v", summary, status)
		}
		Same(t, "a key that came twice", l.Run(nil, "get", "3", "--columns=n"), []model.Row{{"n": model.Int(records - 7)}})
		l.IngestText(`{"id":"3","op":"d"}`)
		if rows := l.Status().Rows; rows != records-10 {
			t.Fatalf("after a delete there are %d rows", rows)
		}
	}
}

func TestAProvisionalTableGetsItsPartitioning(t *testing.T) {
	l := NewLake(t, "v", "id")
	l.Pipeline.PartitionBy = "day(at),city"
	Must(l.Table().Create(t.Context(), types.NewSchema().IcebergSchema(0, nil), *iceberg.UnpartitionedSpec, 3, snapshot.Settings{Provisional: true}.Defining(false)))
	row := `{"id":1,"v":1,"city":"Oulu","at":"2026-01-01T10:00:00Z"}`
	l.IngestText(row, `{"id":2,"v":1,"op":"d"}`)
	l.IngestText(`{"id":2,"v":0}`)
	if l.ExpectText(row); l.Head().Spec.String() != "day(at),city" {
		t.Fatal("the partitioning is", l.Head().Spec)
	}
	checkStatistics(t, l.Head())
}

func TestAValueIsNeverRounded(t *testing.T) {
	l := NewLake(t, "", "id").Declare("d=decimal(38,2)", "i=int")
	exact := `{"id":9007199254740993,"d":123456789012345678901234567890123456.78,"i":-2147483648}`
	l.IngestText(exact)
	for record, why := range map[string]string{
		`{"id":10.5}`: "rounded", `{"id":9223372036854775808}`: "range", `{"id":"007"}`: "leading zeros",
		`{"id":1,"d":0.001}`: "rounded", `{"id":1,"d":1e36}`: "range", `{"id":1,"i":2147483648}`: "range", `{"id":1,"i":1e999999999}`: "range",
	} {
		_, err := l.Load([]byte(record), pipeline.Load{})
		Fails(t, err, "line 1", why)
	}
	l.IngestText(`{"id":1.0e2,"d":"1.500","i":"7"}`)
	l.ExpectText(exact, `{"id":100,"d":1.5,"i":7}`)
}
