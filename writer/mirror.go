package writer

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A mirror is the index as a cache of one snapshot.
//
// An entry counts only while its file is in the snapshot and its row is not
// dead, so other people's deletes and rewrites need no change to the index. A
// live row always outranks a tombstone, and a later tombstone an earlier one, so
// files can be read into it in any order, whole or in part.
type mirror struct {
	hasher  index.Hasher
	columns keyColumns
	budget  budget
	index   *index.Index

	set     snapshot.FileSet
	state   snapshot.State
	deletes *mor.DeleteReader

	byPath map[string]*tracked // the snapshot's data files
	graves map[string]*tracked // its tombstone files
	byID   []*tracked
	// The index has every key of a loaded data file, and may lack those of an
	// unloaded file of either kind. Another engine added the unchecked ones, whose
	// keys may be live elsewhere too.
	loaded, unloaded, unchecked map[*tracked]bool

	// The index is meant to hold mostKeys, and is cut back as it passes ceiling.
	mostKeys, ceiling int
	// Entries may still name a retired ID. A sweep removes them and frees it.
	retired, free []uint32
	// About how many entries are void, and how many are tombstones.
	stale, buried int
	sweeps        int
}

// A tracked file is a data file, committed or not, or a tombstone file.
type tracked struct {
	file   *mor.File
	ranges []types.Range // of the key's columns, or nil until needed
	id     uint32        // or 0 while no entry points into it
	lapses uint32        // a minute, or 0 for a data file
	// dead are the rows that the snapshot has deleted, or nil until read. killed
	// are those that the pending commit deletes.
	dead, killed *mor.Mask
	// ahead is how many rows at the end of a new file have yet to be applied.
	ahead, hits int
	// A new file is pinned in the index if it has other field IDs than the table's.
	cold, pinned bool
}

func (t *tracked) isData() bool { return t.lapses == 0 }

func (t *tracked) live() int { return max(int(t.file.Rows)-t.ahead-t.dead.Count()-t.killed.Count(), 0) }

// A tombstone's entry has this bit and its sequence number for a file, and the
// minute at which it lapses for a position.
const tombstoneBit = 1 << 31

func tombstone(sequence int64, lapses uint32, version int64) index.Entry {
	return index.Entry{File: tombstoneBit | uint32(min(sequence, tombstoneBit-1)), Position: lapses, Version: version}
}

func isTombstone(e index.Entry) bool { return e.File >= tombstoneBit }

// gone is the entry of a key about which nothing need be known.
var gone = tombstone(0, 0, 0)

func minuteOf(t time.Time) uint32 { return uint32(min(t.Unix()/60, math.MaxUint32)) }

func newMirror(hasher index.Hasher, columns keyColumns, b budget) *mirror {
	x := index.New(!scan.IsNarrow(columns.key), columns.order != nil)
	most := x.KeysIn(b.index())
	return &mirror{
		hasher: hasher, columns: columns, budget: b, index: x, mostKeys: most, ceiling: most,
		byPath: map[string]*tracked{}, graves: map[string]*tracked{}, byID: []*tracked{nil},
		loaded: map[*tracked]bool{}, unloaded: map[*tracked]bool{}, unchecked: map[*tracked]bool{},
	}
}

// row returns the file of an entry that is a live row, or nil.
func (m *mirror) row(e index.Entry) *tracked {
	if isTombstone(e) {
		return nil
	}
	if t := m.byID[e.File]; t != nil && !t.dead.Has(e.Position) {
		return t
	}
	return nil
}

// number gives a file an ID that no entry has, unless it has one.
func (m *mirror) number(t *tracked) {
	switch n := len(m.free); {
	case t.id != 0:
	case n > 0:
		t.id, m.free = m.free[n-1], m.free[:n-1]
	default:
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

// drop takes a file out of the index for good.
func (m *mirror) drop(t *tracked) {
	m.retire(t)
	delete(m.loaded, t)
	delete(m.unloaded, t)
}

// advance moves to a later snapshot. It returns false if that has undone
// something, after which the mirror is of no more use, as it is after an error.
func (m *mirror) advance(ctx context.Context, head *snapshot.View) (ok bool, err error) {
	if m.set.View != nil && !head.Follows(m.set.View) {
		return false, nil
	}
	uncovered := m.set.View != nil && othersRemovedRows(m.set.View, head)
	diff, err := m.follow(ctx, head)
	if err != nil {
		return false, err
	}
	if uncovered { // a live row hides its key's tombstones, which count again once it is gone
		for _, t := range m.graves {
			m.unloaded[t] = true
		}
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
	return true, nil
}

// othersRemovedRows reports whether rows may have left without a tombstone.
func othersRemovedRows(since, head *snapshot.View) bool {
	for s := range head.Ancestors() {
		if s.SnapshotID == since.ID() {
			break
		}
		if _, reason := snapshot.CountsOf(s); reason == "" && (s.Summary == nil || s.Summary.Operation != table.OpAppend) {
			return true
		}
	}
	return false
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
			m.drop(t)
			delete(m.byPath, f.Path)
			delete(m.unchecked, t)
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
		m.byPath[f.Path], m.unchecked[t] = t, true
	}
	for t := range m.unchecked {
		if m.state.Checked > 0 && t.file.Sequence <= m.state.Checked {
			delete(m.unchecked, t)
			m.unloaded[t] = true
		}
	}
	m.followTombstones()
	return diff, nil
}

func filesOf(all []*tracked) []*mor.File {
	files := make([]*mor.File, len(all))
	for i, t := range all {
		files[i] = t.file
	}
	return files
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
	files = slices.DeleteFunc(slices.Clone(files), func(t *tracked) bool { return t.dead != nil || !t.isData() })
	dead, err := m.set.Dead(ctx, m.deletes, filesOf(files))
	for i := 0; err == nil && i < len(files); i++ {
		files[i].dead = dead[i]
	}
	return err
}
