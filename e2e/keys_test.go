package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/internal/pipeline"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
)

// bothWays runs a test with its records in one commit, and with each in its own run.
func bothWays(t *testing.T, test func(t *testing.T, l *Lake, ingest func(...string))) {
	t.Run("together", func(t *testing.T) {
		l := NewLake(t, "v", "id")
		test(t, l, func(lines ...string) { l.IngestText(lines...) })
	})
	t.Run("apart", func(t *testing.T) {
		l := NewLake(t, "v", "id")
		test(t, l, func(lines ...string) {
			for _, line := range lines {
				l.IngestText(line)
				l.Compact(true)
			}
		})
	})
}

func TestAnOlderDeleteLeavesTheRow(t *testing.T) {
	bothWays(t, func(_ *testing.T, l *Lake, ingest func(...string)) {
		ingest(`{"id":1,"v":101}`, `{"id":1,"v":97,"op":"d"}`)
		l.ExpectText(`{"id":1,"v":101}`)
	})
}

func TestAnOlderInsertStaysDeleted(t *testing.T) {
	bothWays(t, func(_ *testing.T, l *Lake, ingest func(...string)) {
		ingest(`{"id":1,"v":3,"op":"d"}`, `{"id":2,"v":1}`, `{"id":2,"v":2}`, `{"id":1,"v":1}`)
		l.ExpectText(`{"id":2,"v":2}`)
		ingest(`{"id":1,"v":3}`)
		l.ExpectText(`{"id":1,"v":3}`, `{"id":2,"v":2}`)
	})
}

func TestAKeyMovesBetweenPartitions(t *testing.T) {
	bothWays(t, func(t *testing.T, l *Lake, ingest func(...string)) {
		l.Pipeline.PartitionBy = "city"
		ingest(`{"id":1,"v":1,"city":"Oulu"}`, `{"id":1,"v":2,"city":"Nuuk"}`)
		l.ExpectText(`{"id":1,"v":2,"city":"Nuuk"}`)
		Same(t, "the old partition", Must(Scan(t.Context(), l.Head(), "city = 'Oulu'")), nil)
		ingest(`{"id":1,"v":3,"op":"d"}`)
		l.ExpectText()
	})
}

func TestANullKeyOrVersionIsABadRecord(t *testing.T) {
	l := NewLake(t, "v", "region", "id")
	good := `{"region":"","id":0,"v":1}`
	l.IngestText(good)
	for record, field := range map[string]string{
		`{"region":null,"id":0,"v":2}`: "region", `{"id":0,"v":2}`: "region", `{"region":"","v":2}`: "id",
		`{"region":"","id":0}`: "v", `{"region":"","id":0,"op":"d"}`: "v",
	} {
		_, err := l.Load([]byte(`{"region":"new","id":7,"v":1}`+"\n"+record), pipeline.Load{})
		Fails(t, err, "standard input line 2", "field "+field, "null or missing")
	}
	l.ExpectText(good)
}

func TestThePartsOfAKeyStayApart(t *testing.T) {
	l, rows := NewLake(t, "", "a", "b"), []string{`{"a":"x","b":"yz"}`, `{"a":"xy","b":"z"}`, `{"a":"","b":"xyz"}`, `{"a":"xyz","b":""}`}
	l.IngestText(rows...)
	l.IngestText(rows...)
	l.ExpectText(rows...)
}

func TestTicks(t *testing.T) {
	folder := filepath.Join("..", "..", "shared", "samples")
	if _, err := os.Stat(folder); err != nil {
		t.Skip("the sample files are not at", folder)
	}
	files := []string{filepath.Join(folder, "ticks-1.jsonl"), filepath.Join(folder, "ticks-2.jsonl")}
	expect := func(t *testing.T, l *Lake, total, goog int64) {
		rows, sum := l.Run(nil, "scan"), int64(0)
		for _, row := range rows {
			sum += Must(row["volume"].(json.Number).Int64())
		}
		if got := l.Run(nil, "get", "GOOG_2018-08-31 10")[0]["volume"]; len(rows) != 197 || sum != total || got != model.Int(goog) {
			t.Fatalf("%d rows with volume %d, of which GOOG's is %s", len(rows), sum, got)
		}
	}
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		for _, way := range []string{"files", "kafka"} {
			t.Run(fmt.Sprint(way, order), func(t *testing.T) {
				l, topic := NewLake(t, "ts", "key"), FakeTopic(t, 2)
				for i, n := range order {
					from := []string{files[n]}
					if way == "kafka" {
						topic.SendText(int32(i), slices.Collect(strings.Lines(string(Must(os.ReadFile(files[n])))))...)
						from = topic.Flags("--until-caught-up")
					}
					if l.Run(nil, "ingest", append(from, "--key=key", "--order-by=ts")...); i == 0 && n == 0 {
						expect(t, l, 3154306, 3391)
					}
				}
				expect(t, l, 2843898, 9021)
			})
		}
	}
}
