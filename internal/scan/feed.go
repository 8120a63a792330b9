package scan

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// The columns of a batch of events, and the values of the first.
const (
	OpColumn = iota
	BeforeColumn
	AfterColumn

	Insert = 'c'
	Update = 'u'
	Delete = 'd'
)

// EventSchema returns the schema of changes to rows of the given one.
func EventSchema(row *types.Field) *types.Field {
	side := func(name string) *types.Field {
		return &types.Field{Name: name, Kind: types.Struct, Children: row.Children}
	}
	return types.NewSchema(&types.Field{Name: "op", Kind: types.String, Required: true}, side("before"), side("after"))
}

// Changes yields batches of the events that make one snapshot into another.
// Rows are seen through the query, which is bound to to's schema: one that
// enters or leaves its filter is an insert or a delete, and one whose columns are
// the same is no change. Each batch is the caller's.
//
// It holds a hash of each row that came, and the old values of those that changed.
func Changes(ctx context.Context, from, to *snapshot.View, q Query) iter.Seq2[*types.Vector, error] {
	return func(yield func(*types.Vector, error) bool) {
		key, err := to.KeyFields()
		if err == nil && !onlyRewrites(from, to) {
			f := &feed{view: to, row: q.Schema, key: key, hasher: index.NewHasher(), yield: yield}
			f.query = Query{Schema: to.Schema.Project(append(q.Schema.LeafIDs(), types.IDs(key)...)...), Filter: q.Filter}
			err = f.run(ctx, from)
		}
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

func onlyRewrites(from, to *snapshot.View) bool {
	for s := range to.Ancestors() {
		if s.SnapshotID == from.ID() {
			return true
		}
		if s.Summary == nil || s.Summary.Operation != table.OpReplace {
			break
		}
	}
	return false
}

var errEnough = errors.New("the caller has had enough")

type feed struct {
	view   *snapshot.View
	query  Query
	row    *types.Field
	key    []*types.Field
	hasher index.Hasher
	yield  func(*types.Vector, error) bool

	// unmatched counts, by hash, the rows that came and are not just ones that left.
	unmatched *index.Index
	// befores are the rows that really left. byKey finds the first with each key.
	befores []*types.Vector
	paired  [][]bool
	byKey   *index.Index
}

func (f *feed) each(ctx context.Context, tasks []Task, visit func(rows *types.Vector, hashes []index.Key) error) error {
	type hashed struct {
		*Batch
		hashes []index.Key
	}
	for b, err := range Run(ctx, f.view.Source, tasks, f.query, func(b *Batch) (hashed, error) {
		if f.unmatched == nil {
			return hashed{b, nil}, nil
		}
		return hashed{b, AppendHashes(nil, f.hasher, b.Rows.Children)}, nil
	}) {
		if err == nil {
			err = visit(&b.Rows, b.hashes)
			b.Release()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// count changes how many unmatched rows have a hash, unless that would make it negative.
func (f *feed) count(hash index.Key, by int64) bool {
	e, slot := f.unmatched.Find(hash)
	if e.Version+by >= 0 {
		f.unmatched.Put(slot, hash, index.Entry{File: 1, Version: e.Version + by})
	}
	return e.Version+by >= 0
}

// choose returns the rows for which taking one from the count gives the wanted answer.
func (f *feed) choose(rows *types.Vector, hashes []index.Key, want bool) []uint32 {
	return slices.DeleteFunc(types.Sequence(nil, 0, rows.Len()), func(row uint32) bool { return hashes != nil && f.count(hashes[row], -1) != want })
}

func (f *feed) run(ctx context.Context, from *snapshot.View) error {
	left, came, err := NewDiffer(from, f.query.Pruner()).Step(ctx, f.view)
	if err != nil {
		return err
	}
	if f.byKey = index.New(!IsNarrow(f.key), false); len(left) > 0 && len(came) > 0 {
		f.unmatched = index.New(true, true)
		if err := f.each(ctx, came, func(_ *types.Vector, hashes []index.Key) error {
			for _, hash := range hashes {
				f.count(hash, 1)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	if err := f.each(ctx, left, f.keepBefores); err != nil {
		return err
	}
	if err := f.each(ctx, came, f.emitAfters); err != nil {
		return err
	}
	for i, rows := range f.befores {
		gone := slices.DeleteFunc(types.Sequence(nil, 0, rows.Len()), func(row uint32) bool { return f.paired[i][row] })
		events := types.NewVector(EventSchema(f.row))
		events.Children[OpColumn].AppendRepeated(&types.Value{Bytes: []byte{Delete}}, len(gone))
		events.Children[BeforeColumn].AppendRows(rows, gone)
		events.Children[AfterColumn].AppendNulls(len(gone))
		if err := f.emit(events); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) keysOf(rows *types.Vector) []index.Key {
	if len(f.key) == 0 {
		return nil
	}
	return AppendKeys(nil, f.hasher, rows.Columns(f.key))
}

func (f *feed) keepBefores(rows *types.Vector, hashes []index.Key) error {
	chosen, keys := f.choose(rows, hashes, false), f.keysOf(rows)
	kept := types.NewVector(f.row)
	kept.AppendRows(rows.View(f.row), chosen)
	f.befores, f.paired = append(f.befores, kept), append(f.paired, make([]bool, len(chosen)))
	for i, key := 0, rows.Columns(f.key); keys != nil && i < len(chosen); i++ {
		if _, slot := f.byKey.Find(keys[chosen[i]]); !slot.Found && !types.HasNull(key, int(chosen[i])) {
			f.byKey.Put(slot, keys[chosen[i]], index.Entry{File: uint32(len(f.befores)), Position: uint32(i)})
		}
	}
	return nil
}

func (f *feed) emitAfters(rows *types.Vector, hashes []index.Key) error {
	chosen, keys := f.choose(rows, hashes, true), f.keysOf(rows)
	events := types.NewVector(EventSchema(f.row))
	op, before := events.Children[OpColumn], events.Children[BeforeColumn]
	key := rows.Columns(f.key)
	for _, row := range chosen {
		var e index.Entry
		if keys != nil && !types.HasNull(key, int(row)) {
			e, _ = f.byKey.Find(keys[row])
		}
		if e.File == 0 || f.paired[e.File-1][e.Position] {
			op.AppendBytes([]byte{Insert})
			before.AppendNulls(1)
			continue
		}
		f.paired[e.File-1][e.Position] = true
		op.AppendBytes([]byte{Update})
		before.AppendRange(f.befores[e.File-1], int(e.Position), int(e.Position)+1)
	}
	events.Children[AfterColumn].AppendRows(rows.View(f.row), chosen)
	return f.emit(events)
}

func (f *feed) emit(events *types.Vector) error {
	if events.Valid = events.Children[OpColumn].Valid; events.Len() > 0 && !f.yield(events, nil) {
		return errEnough
	}
	return nil
}
