package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/nilas-io/nilas/internal/admin"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// randomLake returns a history over all types, and a lake whose partitioning and
// format version follow the seed.
func randomLake(t *testing.T, seed uint64) (*model.History, *Lake) {
	h, version := model.NewHistory(seed, model.Columns, []model.Column{model.TimeColumn}, model.NanoColumns), 3
	if seed%2 == 1 {
		h, version = model.NewHistory(seed, model.Columns, []model.Column{model.TimeColumn}), 2
	}
	l := LakeFor(t, h)
	l.Pipeline.FormatVersion, l.Pipeline.PartitionBy = version, model.Partitionings[int(seed)%len(model.Partitionings)]
	l.Pipeline.Memory = []int64{0, 2 << 10, 16 << 10}[seed%3] // room for every key, for 20 or so, or for 200
	return h, l
}

func eachSeed(t *testing.T, seeds int, test func(t *testing.T, seed uint64)) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

func TestRandomHistoriesFromFiles(t *testing.T) {
	eachSeed(t, 2*len(model.Partitionings), func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		for round := range 5 {
			l.Pipeline.CommitRows = []int{0, 40, 0, 7, 150}[round]
			l.Ingest(h.Batch([]int{300, 200, 1, 50, 400}[round])...)
			if l.Expect(h.Rows()); h.Random.IntN(2) == 0 {
				l.Compact(round == 3)
				l.Expect(h.Rows())
			}
		}
		head := l.Head()
		Same(t, "iceberg-go", peerRows(t, head), h.Rows())
		checkStatistics(t, head)
		checkCounts(t, head, 951, len(h.Rows()))
	})
}

func TestRandomHistoriesFromKafka(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		topic := FakeTopic(t, 3)
		for round := range 4 {
			topic.Play(h, 250)
			l.Pipeline.CommitRows = []int{0, 13, 100, 0}[round]
			Must(l.CatchUp(topic))
			if l.Expect(h.Rows()); round == 1 {
				l.Compact(true)
			}
		}
		checkCounts(t, l.Head(), 1000, len(h.Rows()))
	})
}

// checkCounts wants each record accounted for once, and the counts to give the rows.
func checkCounts(t *testing.T, head *snapshot.View, records, rows int) {
	t.Helper()
	var sum snapshot.Counts
	for _, s := range admin.Snapshots(head) {
		if sum.Add(s.Counts); s.Input != s.Inserted+s.Updated+s.Deleted+s.Superseded {
			t.Errorf("snapshot %d: the outcomes do not add up: %+v", s.SnapshotID, s.Counts)
		}
	}
	if sum.Input != int64(records) || sum.Inserted-sum.Deleted-sum.Removed != int64(rows) {
		t.Errorf("the counts are %+v, for %d records and %d rows", sum, records, rows)
	}
}

func peerTable(view *snapshot.View) *table.Table {
	return table.New(nil, view.Metadata(), view.MetadataLocation(), func(context.Context) (iceio.IO, error) { return iceio.LocalFS{}, nil }, nil)
}

func fromArrow(t *testing.T, batch arrow.RecordBatch) *types.Vector {
	rows := array.RecordToStructArray(batch)
	v := types.NewVector(Must(types.FromArrow("", rows.DataType(), nil)))
	for add, i := v.ArrowAppender(rows), 0; i < rows.Len(); i++ {
		Check(t, add(i))
	}
	return v
}

// peerRows reads a table with iceberg-go.
func peerRows(t *testing.T, view *snapshot.View) (rows []model.Row) {
	_, batches, err := peerTable(view).Scan().ToArrowRecords(t.Context())
	Check(t, err)
	for batch, err := range batches {
		Check(t, err)
		rows = append(rows, RowsOf(fromArrow(t, batch))...)
	}
	for _, row := range rows {
		for _, f := range types.Lineage() {
			delete(row, f.Name)
		}
	}
	return rows
}

// checkStatistics compares every count, bound and partition value in every kept
// manifest with the file's values. iceberg-go reads the manifests, decodes and
// compares the bounds, and computes the transforms.
func checkStatistics(t *testing.T, head *snapshot.View) {
	checked := map[string]bool{}
	for _, s := range head.History() {
		view := head.Of(s)
		files := Must(view.FileSet(t.Context(), nil))
		for _, m := range Must(s.Manifests(iceio.LocalFS{})) {
			for entry, err := range m.Entries(iceio.LocalFS{}, true) {
				Check(t, err)
				if d := entry.DataFile(); d.ContentType() == iceberg.EntryContentData && !checked[d.FilePath()] {
					checked[d.FilePath()] = true
					rows := types.NewVector(view.Schema)
					Check(t, view.Source.Scan(t.Context(), files.Find(d.FilePath()), view.Schema, nil, func(batch *types.Vector, _ []uint32) error {
						rows.AppendRange(batch, 0, batch.Len())
						return nil
					}))
					for _, column := range rows.Children {
						checkColumn(t, d, column, 0, false)
					}
					checkPartition(t, d, view.Spec, rows)
				}
			}
		}
	}
	if len(checked) == 0 {
		t.Fatal("no file was checked")
	}
}

func literalOf(f *types.Field, v types.Value) iceberg.Literal {
	return Must(iceberg.LiteralFromBytes(f.Iceberg().Type, f.AppendBinary([]byte{}, v)))
}

func checkPartition(t *testing.T, d iceberg.DataFile, spec *types.Spec, rows *types.Vector) {
	for _, transform := range spec.Fields {
		column, stored := rows.Find(transform.Source.ID), d.Partition()[transform.Result.ID]
		for i := range column.Len() {
			var want iceberg.Optional[iceberg.Literal]
			if column.Valid[i] != 0 {
				want = transform.Stored.Apply(iceberg.Optional[iceberg.Literal]{Val: literalOf(column.Field, column.At(i)), Valid: true})
			}
			if want.Valid != (stored != nil) || want.Valid && types.Compare(Must(transform.Result.FromNative(want.Val.Any())), Must(transform.Result.FromNative(stored))) != 0 {
				t.Fatalf("%s of %s is %v, in partition %v", transform.Stored, column.Field.Text(column.At(i)), want, stored)
			}
		}
	}
}

// checkColumn checks the leaves in v. As in Parquet, each null or empty list above a leaf counts as a null of it.
func checkColumn(t *testing.T, d iceberg.DataFile, v *types.Vector, absent int64, repeated bool) {
	f := v.Field
	for i := 0; f.Kind > types.Struct && i < v.Len(); i++ {
		if v.Offsets[i] == v.Offsets[i+1] {
			absent++
		}
	}
	for _, child := range v.Children {
		checkColumn(t, d, child, absent, repeated || f.Kind != types.Struct)
	}
	if f.Nested() {
		return
	}
	nulls, nans := absent, int64(0)
	var least, greatest iceberg.Literal
	for i := range v.Len() {
		if v.Valid[i] == 0 {
			nulls++
			continue
		}
		switch x := literalOf(f, v.At(i)); {
		case f.Floating() && math.IsNaN(types.WordFloat(v.Words[i])):
			nans++
		case least == nil:
			least, greatest = x, x
		case compareLiterals(x, least) < 0:
			least = x
		case compareLiterals(x, greatest) > 0:
			greatest = x
		}
	}
	_, hasNulls := d.NullValueCounts()[f.ID]
	_, hasNaNs := d.NaNValueCounts()[f.ID]
	if d.ValueCounts()[f.ID] != int64(v.Len())+absent || d.NullValueCounts()[f.ID] != nulls || d.NaNValueCounts()[f.ID] != nans ||
		!hasNulls || hasNaNs != f.Floating() || d.ColumnSizes()[f.ID] <= 0 {
		t.Fatalf("%s has %d values, %d nulls and %d NaNs; the manifest says %d, %d and %d",
			f.Name, int64(v.Len())+absent, nulls, nans, d.ValueCounts()[f.ID], d.NullValueCounts()[f.ID], d.NaNValueCounts()[f.ID])
	}
	for sign, side := range map[int]struct {
		bounds map[int][]byte
		value  iceberg.Literal
	}{-1: {d.LowerBoundValues(), least}, 1: {d.UpperBoundValues(), greatest}} {
		bound, stated := side.bounds[f.ID]
		if side.value == nil || repeated {
			if stated {
				t.Fatalf("%s has a bound and nothing to bound", f.Name)
			}
			continue
		}
		// A long value's bound is cut short, and there is none above the greatest prefix.
		long := (f.Kind == types.String || f.Kind == types.Binary) && len(Must(side.value.MarshalBinary())) > 16
		if !stated && long && sign > 0 {
			continue
		}
		if order := compareLiterals(Must(iceberg.LiteralFromBytes(f.Iceberg().Type, append([]byte{}, bound...))), side.value); !stated || order != 0 && (!long || order != sign) {
			t.Fatalf("%s reaches %v, and its bound is %x", f.Name, side.value, bound)
		}
	}
}

func compareAs[T iceberg.LiteralType](a, b iceberg.Literal) int {
	if x, ok := a.(iceberg.TypedLiteral[T]); ok {
		return cmp.Compare(x.Comparator()(x.Value(), b.(iceberg.TypedLiteral[T]).Value()), 0)
	}
	return 0
}

func compareLiterals(a, b iceberg.Literal) int {
	return cmp.Or(compareAs[bool](a, b), compareAs[int32](a, b), compareAs[int64](a, b), compareAs[float32](a, b), compareAs[float64](a, b),
		compareAs[iceberg.Date](a, b), compareAs[iceberg.Time](a, b), compareAs[iceberg.Timestamp](a, b), compareAs[iceberg.TimestampNano](a, b),
		compareAs[string](a, b), compareAs[[]byte](a, b), compareAs[uuid.UUID](a, b), compareAs[iceberg.Decimal](a, b))
}
