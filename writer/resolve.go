package writer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// rebaseRows is the size of commit up to which a rebase works from memory. Past
// it, keys are read back from the new files, and the index from the table.
const rebaseRows = 8 << 20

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

	undo     []undone
	overflow bool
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
		added: map[*mor.File]*tracked{}, undo: undo[:0],
	}
	if len(m.columns.key) == 0 {
		r.correction = correction
		return r, nil
	}
	if m.columns.order != nil {
		r.tombstones = types.NewVector(m.columns.tombstoneSchema())
	}
	if r.foreign = m.unloadedWhere(m.unchecked); len(r.foreign) > 0 {
		if err := errors.Join(m.load(ctx, m.rangesOf(r.foreign)), m.readDead(ctx, r.foreign)); err != nil {
			return nil, err
		}
		for _, t := range r.foreign {
			m.number(t)
		}
		if err := m.readKeys(ctx, r.foreign, func(t *tracked, b *keyBatch) { r.upsert(t, b, nil) }); err != nil {
			return nil, err
		}
		r.counts = snapshot.Counts{Removed: r.counts.Updated + r.counts.Superseded}
	}
	if r.correction = correction; correction != nil {
		return r, correction.follow(ctx, m)
	}
	return r, nil
}

// apply resolves a segment's keys against all that came before.
func (r *resolution) apply(ctx context.Context, s *segment) error {
	r.counts.Input += s.input
	r.counts.Superseded += s.superseded
	if len(r.columns.key) == 0 {
		r.counts.Inserted += s.input
		return nil
	}
	if err := r.load(ctx, s.ranges); err != nil {
		return err
	}
	r.delete(&s.removes, false)
	r.delete(&s.deletes, true)
	for _, f := range s.files {
		t := &tracked{file: f.File, dead: new(mor.Mask)}
		r.number(t)
		if r.added[f.File] = t; f.keys != nil && r.correction == nil {
			r.upsert(t, f.keys, nil)
		} else if err := r.readBack(ctx, s, t); err != nil {
			return err
		}
		if r.counts.Input > rebaseRows {
			f.keys = nil
		}
	}
	return nil
}

// readBack applies a new file from storage, under the field IDs that it was written with.
func (r *resolution) readBack(ctx context.Context, s *segment, t *tracked) error {
	return r.scanKeys(ctx, []scan.Task{{File: t.file}}, s.columns, s.columns.schema, func(b *scan.Batch, keys *keyBatch) {
		r.upsert(t, keys, b.Rows.Columns(s.columns.key))
	})
}

// current returns an entry's file if it is a live row, and whether it is that
// or a tombstone that has not lapsed.
func (r *resolution) current(e index.Entry) (row *tracked, known bool) {
	if e.File == tombstoneID {
		return nil, e.Position > r.now
	}
	row = r.row(e)
	return row, row != nil
}

// upsert applies rows of a file. Only a correction needs their key's columns.
func (r *resolution) upsert(t *tracked, b *keyBatch, key []*types.Vector) {
	r.each(b, func(i int, old index.Entry, slot index.Slot) {
		row, known := r.current(old)
		lost := known && old.Version > b.version(i)
		if r.correction != nil && !r.correction.owns(b.keys[i]) {
			if lost && !r.correction.changed(b.keys[i]) {
				// A tombstone from before must not outrank this key's new versions.
				r.bury(key, i, math.MinInt64)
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
func (r *resolution) delete(d *departures, versioned bool) {
	r.each(&d.keyBatch, func(i int, old index.Entry, slot index.Slot) {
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
		entry.Position, entry.Version = r.lapses, version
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
}

func (r *resolution) remember(k index.Key, old index.Entry) {
	if r.overflow = r.overflow || len(r.undo) == rebaseRows; !r.overflow {
		r.undo = append(r.undo, undone{k, old})
	}
}

// revert takes the resolution back, and reports whether it could.
func (r *resolution) revert() bool {
	if r.overflow {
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
	for _, t := range r.added {
		r.retire(t)
	}
	for _, t := range r.foreign {
		r.retire(t)
	}
	return true
}

// settle makes the resolution part of the mirror, now that it is the head.
func (r *resolution) settle(ctx context.Context, head *snapshot.View) error {
	for _, t := range r.killedIn {
		t.dead, t.killed = t.dead.Union(t.killed), nil
	}
	for _, t := range r.foreign {
		delete(r.unloaded, t)
	}
	for _, t := range r.added {
		if t.dead.Count() < int(t.file.Rows) {
			r.byPath[t.file.Path] = t
		} else {
			r.retire(t)
		}
	}
	_, err := r.follow(ctx, head)
	r.noteBuried()
	r.tidy()
	return err
}
