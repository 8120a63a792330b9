package writer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// Which keys are in memory:
//
//   - A file is loaded when an incoming key could be in it, if the index would
//     then be at most three quarters full.
//   - A full index keeps the half that has had the most hits for its size. The
//     other files become cold, and stay out until a probe finds them busy.
//   - The keys that files outside may hold are probed for: see probe.go.

// load reads, as far as there is room, the files that may hold a key in the
// ranges. It reports whether that is all of them.
func (m *mirror) load(ctx context.Context, ranges []types.Range) (all bool, err error) {
	files, err := m.unloadedIn(ctx, ranges)
	if err != nil || len(files) == 0 {
		return true, err
	}
	room, keys := m.mostKeys*3/4-m.buried, 0
	for t := range m.loaded {
		room -= t.live()
	}
	var chosen []*tracked
	for _, t := range slices.Backward(files) {
		if !t.cold && keys+t.live() <= room {
			chosen, keys = append(chosen, t), keys+t.live()
		}
	}
	if len(chosen) == 0 {
		return false, nil
	}
	if m.index.Len()+keys > m.ceiling {
		m.sweep(0)
	}
	if err := m.readDead(ctx, chosen); err != nil {
		return false, err
	}
	keys = 0
	for _, t := range chosen {
		if delete(m.unloaded, t); t.isData() {
			m.loaded[t], t.hits = true, t.live()
		}
		keys += t.live()
	}
	// After a compaction the keys are there already, so this is only a floor.
	m.index.Reserve(keys)
	return len(chosen) == len(files), m.fill(ctx, keyScan{files: chosen}, func(*tracked, int) {})
}

// fill puts the keys that a scan finds in the index, and says how many of each file's.
func (m *mirror) fill(ctx context.Context, s keyScan, found func(*tracked, int)) error {
	data, graves := s, s
	data.files = slices.DeleteFunc(slices.Clone(s.files), func(t *tracked) bool { return !t.isData() })
	data.columns, data.query.Schema = m.columns, m.columns.schema
	for _, t := range data.files {
		m.number(t)
	}
	if err := m.scanKeys(ctx, data, func(t *tracked, b *keyBatch) error {
		found(t, len(b.keys))
		m.each(b, func(i int, _ index.Entry, slot index.Slot) {
			m.index.Put(slot, b.keys[i], index.Entry{File: t.id, Position: b.position(i), Version: b.version(i)})
		})
		return nil
	}); err != nil {
		return err
	}
	graves.files = slices.DeleteFunc(slices.Clone(s.files), (*tracked).isData)
	graves.columns, graves.query.Schema = m.columns, m.columns.tombstoneSchema()
	return m.scanKeys(ctx, graves, func(t *tracked, b *keyBatch) error {
		found(t, len(b.keys))
		m.each(b, func(i int, old index.Entry, slot index.Slot) {
			if e := tombstone(b.sequences[i], t.lapses, b.version(i)); m.row(old) == nil && old.File <= e.File {
				if m.index.Put(slot, b.keys[i], e); !isTombstone(old) {
					m.buried++
				}
			}
		})
		return nil
	})
}

// unloadedIn returns the files outside the index that may hold a key in the ranges, from old to new.
func (m *mirror) unloadedIn(ctx context.Context, ranges []types.Range) (found []*tracked, err error) {
	var unbounded []*tracked
	for t := range m.unloaded {
		if t.ranges == nil {
			unbounded = append(unbounded, t)
		}
	}
	if err := parallel.Do(ctx, parallel.Requests, len(unbounded), func(ctx context.Context, i int) error { return m.bound(ctx, unbounded[i]) }); err != nil {
		return nil, err
	}
	for t := range m.unloaded {
		if slices.EqualFunc(t.ranges, ranges, types.Range.Overlaps) {
			found = append(found, t)
		}
	}
	return oldToNew(found), nil
}

func oldToNew(files []*tracked) []*tracked {
	slices.SortFunc(files, func(a, b *tracked) int { return snapshot.OldToNew(a.file, b.file) })
	return files
}

// bound sets a file's ranges. Those of a tombstone file are only in its footer.
func (m *mirror) bound(ctx context.Context, t *tracked) error {
	if t.isData() {
		for _, column := range m.columns.key {
			t.ranges = append(t.ranges, t.file.Range(column))
		}
		return nil
	}
	r, err := m.set.View.Source.Open(ctx, t.file)
	if err != nil {
		return err
	}
	defer r.Close()
	t.ranges = make([]types.Range, len(m.columns.key))
	for group := range r.Groups() {
		for i, column := range m.columns.key {
			t.ranges[i] = t.ranges[i].Union(r.GroupRange(group, column))
		}
	}
	return nil
}

// tidy makes room between commits, where it costs no commit its undo.
func (m *mirror) tidy() {
	if size := m.index.Len(); size > m.ceiling*7/8 {
		m.evict()
	} else if m.stale >= size/4+4096 || len(m.retired) >= size/256+4096 {
		m.sweep(0)
	}
}

// evict brings the index down to half of its limit.
func (m *mirror) evict() {
	room, forget := m.mostKeys/2, int64(0)
	if m.buried > room/2 {
		for _, t := range m.graves {
			m.unloaded[t], t.cold = true, true
		}
		forget = m.set.View.Sequence()
	} else {
		room -= m.buried
	}
	heat := func(t *tracked) float64 { return float64(t.hits) / float64(t.live()+1) }
	for _, t := range slices.SortedFunc(maps.Keys(m.loaded), func(a, b *tracked) int {
		return cmp.Or(cmp.Compare(heat(b), heat(a)), snapshot.OldToNew(b.file, a.file))
	}) {
		if t.hits, room = t.hits/2, room-t.live(); room < 0 {
			delete(m.loaded, t)
			m.unloaded[t], t.cold = true, true
		}
	}
	for t := range m.unloaded { // with what probes have found in the others
		m.retire(t)
	}
	m.sweep(forget)
	// What the pending commit pins may be too much, and sweeping again would not help.
	m.ceiling = max(m.mostKeys, m.index.Len()*3/2)
}

// sweep removes the void entries, and the tombstones up to a sequence number.
func (m *mirror) sweep(forget int64) {
	now, last := minuteOf(time.Now()), tombstone(forget, 0, 0).File
	m.buried = 0
	m.index.Sweep(func(e index.Entry) bool {
		if e.File > last && e.Position > now {
			m.buried++
			return true
		}
		return m.row(e) != nil
	})
	m.free, m.retired, m.stale = append(m.free, m.retired...), nil, 0
	m.sweeps++
}
