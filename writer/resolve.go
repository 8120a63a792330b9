package writer

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A resolution is the pending commit applied to a mirror: which rows it kills,
// and how to take that back.
type resolution struct {
	*mirror
	now, lapses uint32 // in minutes: the present, and when a new tombstone lapses
	// correction is nil in an ordinary commit.
	correction *correction

	added      map[*mor.File]*tracked
	foreign    []*tracked // the unchecked files, applied before all else
	killedIn   []*tracked
	tombstones *types.Vector // nil without an ordering column
	counts     snapshot.Counts

	queue queue
	// undo takes the index back, unless it has overflowed or the index has been swept.
	undo         []undone
	overflow     bool
	sweepsBefore int
}

type undone struct {
	key index.Key
	old index.Entry
}

// resolve starts a resolution, in which the rows that other engines have added
// count as upserts. undo is a buffer to reuse.
func (m *mirror) resolve(ctx context.Context, correction *correction, undo []undone) (*resolution, error) {
	now := time.Now()
	r := &resolution{
		mirror: m, now: minuteOf(now), lapses: minuteOf(now.Add(m.set.View.Settings.TombstoneLife)) + 1,
		added: map[*mor.File]*tracked{}, undo: undo[:0], sweepsBefore: m.sweeps,
	}
	if len(m.columns.key) == 0 {
		r.correction = correction
		return r, nil
	}
	if m.columns.order != nil {
		r.tombstones = types.NewVector(m.columns.tombstoneSchema())
	}
	if err := r.reconcile(ctx); err != nil {
		return nil, err
	}
	if r.correction = correction; correction != nil {
		return r, correction.follow(ctx, m)
	}
	return r, nil
}

// reconcile applies the unchecked files.
func (r *resolution) reconcile(ctx context.Context) error {
	r.foreign = oldToNew(slices.Collect(maps.Keys(r.unchecked)))
	if err := r.readDead(ctx, r.foreign); err != nil {
		return err
	}
	if err := r.applyStored(ctx, r.foreign, r.columns); err != nil {
		return err
	}
	err := r.flush(ctx)
	r.counts = snapshot.Counts{Removed: r.counts.Updated + r.counts.Superseded}
	return err
}

// apply resolves a segment's keys against all that came before, by the next flush.
func (r *resolution) apply(ctx context.Context, s *segment) error {
	r.counts.Input += s.input
	r.counts.Superseded += s.superseded
	if len(r.columns.key) == 0 {
		r.counts.Inserted += s.input
		return nil
	}
	err := r.submit(ctx, s.removes, false, func(b *keyBatch) { r.delete(b, false) })
	if err == nil {
		err = r.submit(ctx, s.deletes, false, func(b *keyBatch) { r.delete(b, true) })
	}
	for i := 0; err == nil && i < len(s.files); i++ {
		f := s.files[i]
		t := &tracked{file: f.File, dead: new(mor.Mask), pinned: !s.columns.sameIDs(r.columns)}
		if r.added[f.File] = t; f.keys == nil {
			err = r.applyStored(ctx, []*tracked{t}, s.columns)
		} else {
			err = r.submit(ctx, f.keys, false, func(b *keyBatch) { r.upsert(t, b) })
		}
		if r.counts.Input > r.budget.keptRows() {
			f.keys = nil
		}
	}
	return err
}

// applyStored applies files from storage, whose keys have the given field IDs.
func (r *resolution) applyStored(ctx context.Context, files []*tracked, columns keyColumns) error {
	return r.scanKeys(ctx, keyScan{files: files, columns: columns, query: scan.Query{Schema: columns.schema}}, func(t *tracked, b *keyBatch) error {
		return r.submit(ctx, b, true, func(b *keyBatch) { r.upsert(t, b) })
	})
}

// current returns an entry's file if it is a live row, and whether it is that
// or a tombstone that has not lapsed.
func (r *resolution) current(e index.Entry) (row *tracked, known bool) {
	if isTombstone(e) {
		return nil, e.Position > r.now
	}
	row = r.row(e)
	return row, row != nil
}

// admit lets a new file be evicted like any other, unless it has been.
func (r *resolution) admit(t *tracked) {
	if !t.pinned && !r.unloaded[t] {
		r.loaded[t] = true
	}
}

// upsert applies the next rows of a file.
func (r *resolution) upsert(t *tracked, b *keyBatch) {
	r.number(t)
	t.ahead, t.hits = int(t.file.Rows)-1-int(b.position(len(b.keys)-1)), t.hits+len(b.keys)
	r.admit(t)
	r.each(b, func(i int, old index.Entry, slot index.Slot) {
		row, known := r.current(old)
		lost := known && old.Version > b.version(i)
		if r.correction != nil && !r.correction.owns(b.keys[i]) {
			if lost && !r.correction.changed(b.keys[i]) {
				// A tombstone from before must not outrank this key's new versions.
				r.bury(b.columns, i, math.MinInt64)
			}
			lost = r.correction.changed(b.keys[i])
			r.correction.claim(b.keys[i], !lost)
		}
		switch {
		case lost:
			r.kill(t, b.position(i))
			r.counts.Superseded++
			return
		case row != nil:
			r.kill(row, old.Position)
			r.counts.Updated++
		default:
			r.counts.Inserted++
		}
		if known { // otherwise retiring the file is undo enough
			r.remember(b.keys[i], old)
		}
		r.index.Put(slot, b.keys[i], index.Entry{File: t.id, Position: b.position(i), Version: b.version(i)})
	})
}

// delete applies deletes at their own versions, or removes at those of the rows they find.
func (r *resolution) delete(d *keyBatch, versioned bool) {
	r.each(d, func(i int, old index.Entry, slot index.Slot) {
		row, known := r.current(old)
		version, lost := old.Version, row == nil
		if versioned {
			version, lost = d.version(i), known && old.Version > d.version(i)
		}
		if r.correction != nil && !r.correction.owns(d.keys[i]) {
			lost = r.correction.changed(d.keys[i]) || !versioned && row == nil
			r.correction.claim(d.keys[i], !lost)
		}
		if lost || row == nil {
			r.counts.Superseded++
		} else {
			r.kill(row, old.Position)
			r.counts.Deleted++
		}
		if !lost && (row != nil || r.tombstones != nil) {
			r.entomb(d.keys[i], old, slot, version)
			r.bury(d.columns, i, version)
		}
	})
}

// entomb makes a key's entry a tombstone.
func (r *resolution) entomb(k index.Key, old index.Entry, slot index.Slot, version int64) {
	entry := gone
	if r.tombstones != nil {
		entry = tombstone(r.set.View.Sequence()+1, r.lapses, version)
		r.buried++
	}
	r.remember(k, old)
	r.index.Put(slot, k, entry)
	r.stale++
}

// bury adds row i of a key's columns to the commit's tombstone file.
func (r *resolution) bury(key []*types.Vector, i int, version int64) {
	if r.tombstones == nil {
		return
	}
	for c, column := range key {
		r.tombstones.Children[c].Append(column.At(i))
	}
	if r.columns.order.Kind == types.Int || r.columns.order.Kind == types.Date {
		version = max(version, math.MinInt32)
	}
	r.tombstones.Children[len(key)].AppendWord(version)
	r.tombstones.Children[len(key)+1].AppendWord(r.set.View.Sequence() + 1)
	r.tombstones.EndNested()
}

func (r *resolution) kill(t *tracked, position uint32) {
	if t.killed == nil {
		t.killed, r.killedIn = new(mor.Mask), append(r.killedIn, t)
	}
	t.killed.Set(position)
	t.hits++
}

func (r *resolution) remember(k index.Key, old index.Entry) {
	if r.overflow = r.overflow || len(r.undo) == r.budget.batchRows(); !r.overflow {
		var next []undone
		r.undo, next = types.Extend(r.undo, 1)
		next[0] = undone{k, old}
	}
}

// revert takes the resolution back, and reports whether it could.
func (r *resolution) revert() bool {
	if r.overflow || r.sweeps != r.sweepsBefore {
		return false
	}
	keys := make([]index.Key, len(r.undo))
	slices.Reverse(r.undo)
	for i, u := range r.undo {
		keys[i] = u.key
	}
	r.each(&keyBatch{keys: keys}, func(i int, _ index.Entry, slot index.Slot) {
		r.index.Put(slot, keys[i], cmp.Or(r.undo[i].old, gone))
	})
	for _, t := range r.killedIn {
		t.killed = nil
	}
	for _, t := range slices.AppendSeq(r.foreign, maps.Values(r.added)) {
		r.drop(t)
		t.ahead = 0
	}
	return true
}

// settle makes the resolution part of the mirror, now that it is the head.
func (r *resolution) settle(ctx context.Context, head *snapshot.View) error {
	for _, t := range r.killedIn {
		t.dead, t.killed = t.dead.Union(t.killed), nil
	}
	for _, t := range r.foreign {
		delete(r.unchecked, t)
		r.admit(t)
	}
	for _, t := range r.added {
		if t.dead.Count() < int(t.file.Rows) {
			r.byPath[t.file.Path], t.pinned = t, false
			r.admit(t)
		} else {
			r.drop(t)
		}
	}
	err := r.followOwn(ctx, head)
	r.tidy()
	return err
}
