package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"go.uber.org/goleak"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/writer"
)

func open(l *Lake, at string) *reader.Table {
	table := Must(reader.Open(l.T.Context(), l.Name, reader.Options{Config: l.Config, At: at, CacheBytes: 100 << 10}))
	l.T.Cleanup(func() { Check(l.T, table.Close()) })
	return table
}

func collect(t *testing.T, batches func(func(arrow.RecordBatch, error) bool)) (rows []model.Row) {
	t.Helper()
	for batch, err := range batches {
		Check(t, err)
		rows = append(rows, RowsOf(fromArrow(t, batch))...)
	}
	return rows
}

func TestAnyFilterEqualsAFullScanFilteredAfterwards(t *testing.T) {
	eachSeed(t, len(model.Partitionings), func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		l.Pipeline.CommitRows, h.Keys = 20, 300
		l.Ingest(h.Batch(200)...)
		l.Compact(seed%2 == 0)
		l.Ingest(h.Batch(60)...)
		table, rows, matched := open(l, ""), h.Rows(), 0
		for range 120 {
			c := model.RandomCondition(h.Random, h.Columns, 2)
			got := collect(t, reader.Batches(t.Context(), table, reader.Query{Where: c.SQL}))
			Same(t, c.SQL, got, c.Filter(rows))
			matched += min(len(got), 1)
		}
		if matched < 30 {
			t.Fatalf("only %d filters matched anything", matched)
		}
	})
}

type sortedRow struct {
	ID    int64
	Group string
	Maybe *int32
	Parts []int64
}

func sortedRowOf(id int64) sortedRow {
	row := sortedRow{ID: id, Group: fmt.Sprintf("g%06d", id/1000), Parts: slices.Repeat([]int64{id}, int(id%3))}
	if id/20_000%2 == 0 {
		row.Maybe = new(int32(id))
	}
	return row
}

// Here files have many pages, so that page indexes and bloom filters decide.
func TestFiltersAndLookupsOverManyPages(t *testing.T) {
	t.Parallel()
	const rows = 100_000
	l, random := NewLake(t, "", "id"), rand.New(rand.NewPCG(1, 2))
	w := l.Writer()
	for id := int64(0); id < rows; id += 2 {
		Check(t, writer.Upsert(w, sortedRowOf(id)))
	}
	Must(w.Commit())
	for id := int64(0); id < rows; id += 10 {
		Check(t, writer.Delete(w, struct{ ID int64 }{id}))
		Check(t, writer.Upsert(w, sortedRowOf(rows-1-id)))
	}
	Must(w.Commit())
	live := func(id int64) bool { return id >= 0 && id < rows && (id%2 == 0 && id%10 != 0 || id%10 == 9) }
	table := open(l, "")

	for range 40 {
		a, b := random.Int64N(rows), random.Int64N(rows)
		for where, matches := range map[string]func(int64) bool{
			fmt.Sprintf("id BETWEEN %d AND %d", a, a+300):                    func(id int64) bool { return id >= a && id <= a+300 },
			fmt.Sprintf("id IN (%d, %d) OR group = 'g%06d'", a, a+1, b/1000): func(id int64) bool { return id == a || id == a+1 || id/1000 == b/1000 },
			fmt.Sprintf("maybe IS NULL AND group LIKE 'g%05d%%'", a/10_000):  func(id int64) bool { return id/20_000%2 == 1 && id/10_000 == a/10_000 },
		} {
			var got, want []int64
			for row, err := range reader.Rows[sortedRow](t.Context(), table, reader.Query{Where: where}) {
				if Check(t, err); !reflect.DeepEqual(row, sortedRowOf(row.ID)) {
					t.Fatalf("%s gave %+v", where, row)
				}
				got = append(got, row.ID)
			}
			for id := range int64(rows) {
				if live(id) && matches(id) {
					want = append(want, id)
				}
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%s gave %d rows, want %d", where, len(got), len(want))
			}
		}
	}
	var keys [][]any
	for range 300 {
		keys = append(keys, []any{random.Int64N(rows+20) - 10})
	}
	many := Must(reader.GetMany[sortedRow](t.Context(), table, append(keys, keys[0])))
	for i, key := range append(keys, keys[0]) {
		var want *sortedRow
		if id := key[0].(int64); live(id) {
			want = new(sortedRowOf(id))
		}
		if one := Must(reader.Get[sortedRow](t.Context(), table, key...)); !reflect.DeepEqual(one, want) || !reflect.DeepEqual(many[i], want) {
			t.Fatalf("key %v gave %+v and %+v", key, one, many[i])
		}
	}
}

func TestLookupsEqualTheModel(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		l.Pipeline.CommitRows = 50
		l.Ingest(h.Batch(400)...)
		table := open(l, "")
		for range 60 {
			key := h.RandomKey()
			var values []any
			for _, name := range table.Key() {
				values = append(values, fmt.Sprint(key[name]))
			}
			at := slices.IndexFunc(h.Rows(), func(row model.Row) bool { return h.KeyOf(row) == h.KeyOf(key) })
			got := Must(reader.Get[struct{ Version int }](t.Context(), table, values...))
			if (got != nil) != (at >= 0) || got != nil && model.Int(got.Version) != h.Rows()[at]["version"] {
				t.Fatalf("key %v gave %v", values, got)
			}
		}
	})
}

func TestTheFeedFromAToBMakesAIntoB(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		late := h.Columns[len(h.Columns)-5:]
		h.Columns = h.Columns[:len(h.Columns)-5]
		l.Pipeline.Types = LakeFor(t, h).Pipeline.Types
		var tables []*reader.Table
		var rows [][]model.Row
		for step := range 7 {
			if step == 3 { // the schema grows
				h.Columns = append(h.Columns, late...)
				l.Declare(h.Types()...)
			}
			if step%3 == 2 {
				l.Compact(true)
			} else {
				l.Ingest(h.Batch(120)...)
			}
			tables, rows = append(tables, open(l, "")), append(rows, h.Rows())
		}
		for a := range tables {
			for b := max(a-2, 3*min(a/3, 1)); b < len(tables); b++ { // backwards too, under one schema
				c := model.Condition{Holds: func(model.Row) model.Truth { return model.True }}
				if (a+b)%3 == 0 {
					c = model.RandomCondition(h.Random, model.Columns[:4], 1)
				}
				events := collect(t, reader.ChangeBatches(t.Context(), tables[a], tables[b], reader.Query{Where: c.SQL}))
				Same(t, fmt.Sprint(a, " to ", b, c.SQL), Must(h.Replay(c.Filter(rows[a]), events)), c.Filter(rows[b]))
			}
		}
	})
}

func TestFollowingAndAConsumersPosition(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		w := l.Writer()
		commit(t, w, pairs(0, 2, 1)...)
		start := open(l, "")
		Check(t, start.SavePosition(t.Context(), "audit"))
		commit(t, w, pair{0, 2})
		l.Compact(true)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var seen []string
		for step, err := range start.Follow(ctx) {
			if errors.Is(err, context.Canceled) {
				break
			}
			for change, err := range reader.Changes[pair](ctx, step.From, step.To, reader.Query{}) {
				Check(t, err)
				if seen = append(seen, fmt.Sprint(change.Op, change.Before, change.After)); len(seen) == 1 {
					Check(t, writer.Delete(w, pair{1, 2}))
					commit(t, w, pair{2, 1})
				} else if len(seen) == 3 {
					stop()
				}
			}
		}
		if got := strings.Join(seen, "; "); got != "u &{0 1} &{0 2}; c <nil> &{2 1}; d &{1 1} <nil>" {
			t.Fatal(got)
		}
		aWeekPasses(l) // less 18 hours
		Same(t, "the saved position", collect(t, reader.Batches(t.Context(), open(l, reader.Position("audit")), reader.Query{})), rowsOf(pairs(0, 2, 1)))
		aWeekPasses(l)
		_, err := start.At(t.Context(), reader.Position("audit"))
		Fails(t, err, "no kept snapshot")
	})
}

func TestSplitsCoverOneSnapshotOnce(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		l.Pipeline.CommitRows = 60
		l.Ingest(h.Batch(300)...)
		c := model.RandomCondition(h.Random, model.Columns[:2], 0)
		want, sent := c.Filter(h.Rows()), Must(json.Marshal(Must(open(l, "").Splits(t.Context(), c.SQL, 20_000))))
		l.Set("nilas.history.max-snapshots", "1")
		l.Ingest(h.Batch(100)...)
		l.Compact(true)

		var splits []reader.Split
		Check(t, json.Unmarshal(sent, &splits))
		var got []model.Row
		for _, split := range splits {
			got = append(got, collect(t, reader.Batches(t.Context(), open(l, "").Part(split), reader.Query{}))...)
		}
		Same(t, c.SQL, got, want)
	})
}

func TestSplitsDivideALargeFile(t *testing.T) {
	t.Parallel()
	type wide struct {
		ID  int64
		Pad []byte
	}
	l := NewLake(t, "", "id")
	w := l.Writer()
	for id := range int64(1100) {
		Check(t, writer.Upsert(w, wide{id, slices.Repeat([]byte{byte(id)}, 100_000)}))
	}
	Must(w.Commit())
	l.Compact(true)
	table, seen := open(l, ""), map[int64]int{}
	splits := Must(table.Splits(t.Context(), "", 1))
	for _, split := range splits {
		for row, err := range reader.Rows[struct{ ID int64 }](t.Context(), table.Part(split), reader.Query{}) {
			Check(t, err)
			seen[row.ID]++
		}
	}
	if len(splits) < 3 || len(seen) != 1100 || slices.Max(slices.Collect(maps.Values(seen))) != 1 {
		t.Fatalf("%d splits of %d files gave %d rows", len(splits), l.Status().DataFiles, len(seen))
	}
}

func TestAScanStopsAtOnceAndLeavesNothingRunning(t *testing.T) {
	l := NewLake(t, "v", "id")
	l.Pipeline.CommitRows = 2000
	l.Ingest(rowsOf(pairs(0, 40_000, 1))...)
	table := open(l, "")
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for range reader.Rows[pair](t.Context(), table, reader.Query{}) {
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range reader.Batches(ctx, table, reader.Query{}) {
		errs = append(errs, err)
		cancel()
	}
	if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
		t.Fatal(errs)
	}
}

func TestARetainedBatchOutlivesItsLoop(t *testing.T) {
	t.Parallel()
	h, l := randomLake(t, 0)
	l.Pipeline.CommitRows = 20
	l.Ingest(h.Batch(400)...)
	var kept []arrow.RecordBatch
	for batch, err := range reader.Batches(t.Context(), open(l, ""), reader.Query{}) {
		Check(t, err)
		batch.Retain()
		kept = append(kept, batch)
	}
	l.Expect(h.Rows()) // which uses the same pools

	// What the reader gives, the writer takes.
	copied := NewLake(t, h.OrderBy, h.Key...)
	w := copied.Writer()
	for _, batch := range kept {
		Check(t, w.UpsertArrow(batch))
	}
	Must(w.Commit())
	copied.Expect(h.Rows())
	for _, batch := range kept {
		Check(t, w.DeleteArrow(batch))
	}
	Must(w.Commit())
	copied.Expect(nil)
}

type Audit struct{ CreatedAt time.Time }

type everything struct {
	Audit
	OrderID uuid.UUID
	Count   uint16
	Price   string    `nilas:"unit_price,decimal(10,2)"`
	Total   *big.Int  `nilas:",decimal(38,0)"`
	Day     time.Time `nilas:",date"`
	Opens   time.Duration
	Ratio   *float32
	Raw     []byte
	Lines   []struct{ SKU string }
	Sizes   map[int32]*bool
	Ignored chan int `nilas:"-"`
}

func TestStructsRoundTrip(t *testing.T) {
	t.Parallel()
	l, day := NewLake(t, "created_at", "order_id"), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	full := everything{
		Audit{day.Add(1500 * time.Microsecond)}, uuid.New(), 65535, "19.90", new(big.Int).Lsh(big.NewInt(-1), 100), day, 9 * time.Hour,
		new(float32(0.1)), []byte{}, []struct{ SKU string }{{"a"}}, map[int32]*bool{1: nil, 2: new(true)}, nil,
	}
	sparse := everything{Audit: Audit{day}, OrderID: uuid.New(), Price: "0.00", Day: day}
	w := l.Writer()
	bad := full
	bad.Price = "19.999"
	Fails(t, writer.Upsert(w, everything{Price: "1", Day: day}, bad), "row 1", "unit_price", "rounded")
	Check(t, writer.Upsert(w, full, sparse))
	Must(w.Commit())

	table := open(l, "")
	for _, want := range []everything{full, sparse} {
		if got := Must(reader.Get[everything](t.Context(), table, want.OrderID)); !reflect.DeepEqual(*got, want) {
			t.Errorf("got %+v, want %+v", *got, want)
		}
	}
	if status := l.Status(); status.Rows != 2 || !slices.Contains(status.Columns, "lines list<struct<sku:string>>") {
		t.Fatalf("%+v", status)
	}
	_, err := reader.Get[struct{ Count int8 }](t.Context(), table, full.OrderID)
	Fails(t, err, "65535 does not fit Go's int8")
	_, err = reader.Get[struct{ Cuont int }](t.Context(), table, full.OrderID)
	Fails(t, err, `no column "cuont"`)
	_, err = reader.Get[struct{ Count bool }](t.Context(), table, full.OrderID)
	Fails(t, err, "does not go with Go's bool")
}
