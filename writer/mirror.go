package writer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A mirror is the index as a cache of one snapshot.
//
// An entry counts only while its file is in the snapshot and its row is not
// dead, so other people's deletes and rewrites need no change to the index. A
// file's keys are read only once an incoming key could be among them. A live
// row always outranks a tombstone, and a later tombstone an earlier one.
type mirror struct {
	hasher  index.Hasher
	columns keyColumns
	index   *index.Index

	set     snapshot.FileSet
	state   snapshot.State
	deletes *mor.DeleteReader

	byPath   map[string]*tracked
	byID     []*tracked
	unloaded map[*tracked]struct{}
	// buried are the tombstone files whose keys the index has.
	buried map[string]bool

	// Entries may still name a retired ID. A sweep removes them and frees it.
	retired, free []uint32
	stale         int
}

// A tracked file is a data file, committed or not, that entries may point into.
type tracked struct {
	file *mor.File
	id   uint32
	// dead are the rows that the snapshot has deleted, or nil until read. killed
	// are those that the pending commit deletes.
	dead, killed *mor.Mask
}

// An entry with this file is a tombstone, and its position is the minute at
// which it lapses.
const tombstoneID = 1

// gone is the entry of a key about which nothing need be known.
var gone = index.Entry{File: tombstoneID}

func minuteOf(t time.Time) uint32 { return uint32(min(t.Unix()/60, math.MaxUint32)) }

func newMirror(hasher index.Hasher, columns keyColumns) *mirror {
	return &mirror{
		hasher: hasher, columns: columns, index: index.New(!scan.IsNarrow(columns.key), columns.order != nil),
		byPath: map[string]*tracked{}, byID: make([]*tracked, tombstoneID+1), unloaded: map[*tracked]struct{}{}, buried: map[string]bool{},
	}
}

// row returns the file of an entry that is a live row, or nil.
func (m *mirror) row(e index.Entry) *tracked {
	if t := m.byID[e.File]; t != nil && !t.dead.Has(e.Position) {
		return t
	}
	return nil
}

// number gives a file an ID that no entry has.
func (m *mirror) number(t *tracked) {
	if n := len(m.free); n > 0 {
		t.id, m.free = m.free[n-1], m.free[:n-1]
	} else {
		t.id, m.byID = uint32(len(m.byID)), append(m.byID, nil)
	}
	m.byID[t.id] = t
}

// retire voids every entry that points into a file.
func (m *mirror) retire(t *tracked) {
	if t.id != 0 {
		m.byID[t.id], m.retired, t.id = nil, append(m.retired, t.id), 0
	}
}

// tidy sweeps the index once enough of it may be void. Nothing may be pending.
func (m *mirror) tidy() {
	if size := m.index.Len(); m.stale < size/4+4096 && len(m.retired) < size/256+4096 {
		return
	}
	now := minuteOf(time.Now())
	m.index.Sweep(func(e index.Entry) bool { return e.File == tombstoneID && e.Position > now || m.row(e) != nil })
	m.free, m.retired, m.stale = append(m.free, m.retired...), nil, 0
}

// advance moves to a later snapshot. It returns false if that has undone
// something, after which the mirror is of no more use, as it is after an error.
func (m *mirror) advance(ctx context.Context, head *snapshot.View) (ok bool, err error) {
	if m.set.View != nil && !head.Follows(m.set.View) {
		return false, nil
	}
	diff, err := m.follow(ctx, head)
	if err != nil {
		return false, err
	}
	var touched []*tracked
	for _, f := range m.set.Touched(diff) {
		if t := m.byPath[f.Path]; t.dead != nil {
			touched = append(touched, t)
		}
	}
	dead, err := m.set.Dead(ctx, m.deletes, filesOf(touched))
	if err != nil {
		return false, err
	}
	for i, t := range touched {
		if t.dead.Minus(dead[i]).Count() > 0 {
			return false, nil
		}
		m.stale += dead[i].Count() - t.dead.Count()
		t.dead = dead[i]
	}
	return true, m.loadTombstones(ctx)
}

// follow brings the list of files and the state up to head.
func (m *mirror) follow(ctx context.Context, head *snapshot.View) (diff snapshot.Diff, err error) {
	if m.state, err = head.State(); err != nil {
		return diff, err
	}
	if m.deletes == nil || m.set.View.Source != head.Source {
		m.deletes = head.Source.Deletes()
	}
	if diff, err = m.set.Advance(ctx, head); err != nil {
		return diff, err
	}
	for _, f := range diff.Removed {
		if t := m.byPath[f.Path]; t != nil {
			m.retire(t)
			delete(m.byPath, f.Path)
			delete(m.unloaded, t)
		} else {
			m.deletes.Forget(f)
		}
	}
	for _, f := range snapshot.DataOf(diff.Added) {
		if t := m.byPath[f.Path]; t != nil { // our own
			t.file = f
			continue
		}
		t := &tracked{file: f}
		m.byPath[f.Path], m.unloaded[t] = t, struct{}{}
	}
	return diff, nil
}

func filesOf(all []*tracked) []*mor.File {
	files := make([]*mor.File, len(all))
	for i, t := range all {
		files[i] = t.file
	}
	return files
}

// unloadedWhere returns the matching files whose keys have not been read, from old to new.
func (m *mirror) unloadedWhere(match func(*mor.File) bool) (found []*tracked) {
	for t := range m.unloaded {
		if match(t.file) {
			found = append(found, t)
		}
	}
	slices.SortFunc(found, func(a, b *tracked) int { return snapshot.OldToNew(a.file, b.file) })
	return found
}

// unchecked reports whether another engine added the file, so that its keys may be live elsewhere too.
func (m *mirror) unchecked(f *mor.File) bool {
	return f.Sequence > m.state.Checked || m.state.Checked == 0
}

func (m *mirror) rangesOf(files []*tracked) []types.Range {
	ranges := make([]types.Range, len(m.columns.key))
	for _, t := range files {
		for i, column := range m.columns.key {
			ranges[i] = ranges[i].Union(t.file.Range(column))
		}
	}
	return ranges
}

// load reads the keys of every checked file that may hold a key in the ranges.
func (m *mirror) load(ctx context.Context, ranges []types.Range) error {
	files := m.unloadedWhere(func(f *mor.File) bool {
		for i, column := range m.columns.key {
			if !f.Range(column).Overlaps(ranges[i]) {
				return false
			}
		}
		return !m.unchecked(f)
	})
	if err := m.readDead(ctx, files); err != nil {
		return err
	}
	keys := 0
	for _, t := range files {
		m.number(t)
		delete(m.unloaded, t)
		keys += int(t.file.Rows) - t.dead.Count()
	}
	// After a compaction the keys are there already, so this is only a floor.
	m.index.Reserve(keys)
	return m.readKeys(ctx, files, func(t *tracked, b *keyBatch) {
		m.each(b, func(i int, _ index.Entry, slot index.Slot) {
			m.index.Put(slot, b.keys[i], index.Entry{File: t.id, Position: b.position(i), Version: b.version(i)})
		})
	})
}

// each looks up every key of a batch in turn.
func (m *mirror) each(b *keyBatch, visit func(i int, e index.Entry, slot index.Slot)) {
	for i, k := range b.keys {
		if i%index.WarmBatch == 0 {
			m.index.Warm(b.keys[i:min(i+index.WarmBatch, len(b.keys))])
		}
		e, slot := m.index.Find(k)
		visit(i, e, slot)
	}
}

func (m *mirror) readDead(ctx context.Context, files []*tracked) error {
	files = slices.DeleteFunc(slices.Clone(files), func(t *tracked) bool { return t.dead != nil })
	dead, err := m.set.Dead(ctx, m.deletes, filesOf(files))
	for i := 0; err == nil && i < len(files); i++ {
		files[i].dead = dead[i]
	}
	return err
}

// readKeys calls visit with the keys of the files' live rows, in order.
func (m *mirror) readKeys(ctx context.Context, files []*tracked, visit func(*tracked, *keyBatch)) error {
	tasks, byFile := make([]scan.Task, len(files)), make(map[*mor.File]*tracked, len(files))
	for i, t := range files {
		tasks[i], byFile[t.file] = scan.Task{File: t.file, Skip: func(context.Context) (*mor.Mask, error) { return t.dead, nil }}, t
	}
	return m.scanKeys(ctx, tasks, m.columns, m.columns.schema, func(b *scan.Batch, keys *keyBatch) {
		visit(byFile[b.File], keys)
	})
}

type keyedBatch struct {
	rows *scan.Batch
	keyBatch
}

var keyedBatches parallel.Pool[keyedBatch]

// scanKeys decodes and hashes in parallel, and visits in order.
func (m *mirror) scanKeys(ctx context.Context, tasks []scan.Task, columns keyColumns, schema *types.Field, visit func(*scan.Batch, *keyBatch)) error {
	for b, err := range scan.Run(ctx, m.set.View.Source, tasks, scan.Query{Schema: schema}, func(rows *scan.Batch) (*keyedBatch, error) {
		b := keyedBatches.Get()
		b.rows = rows
		columns.keysOf(rows, m.hasher, &b.keyBatch)
		return b, nil
	}) {
		if err != nil {
			return err
		}
		visit(b.rows, &b.keyBatch)
		b.rows.Release()
		keyedBatches.Put(b)
	}
	return nil
}

// keysOf fills keys from stored rows. Other engines allow nulls: a row with one
// in its key has no key, and a null version is the oldest.
func (k keyColumns) keysOf(b *scan.Batch, hasher index.Hasher, keys *keyBatch) {
	key := b.Rows.Columns(k.key)
	keys.keys, keys.positions, keys.versions = scan.AppendKeys(keys.keys[:0], hasher, key), b.Positions, nil
	if k.order != nil {
		order := b.Rows.Find(k.order.ID)
		keys.versions = order.Words
		for i := order.FirstNull(); i >= 0 && i < order.Len(); i++ {
			if order.Valid[i] == 0 {
				order.Words[i] = math.MinInt64
			}
		}
	}
	if slices.ContainsFunc(key, func(v *types.Vector) bool { return v.FirstNull() >= 0 }) {
		whole := slices.DeleteFunc(types.Sequence(nil, 0, len(keys.keys)), func(row uint32) bool { return types.HasNull(key, int(row)) })
		*keys = keys.pick(whole)
		keys.positions = types.Gather([]uint32{}, b.Positions, whole)
	}
}
