package writer

import (
	"context"
	"math/bits"
	"path"
	"slices"
	"time"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A commit's tombstones make one Parquet file. The newest files are merged with
// it when there are enough of about one size, which keeps the state's list short.
const (
	tombstoneMergeWidth = 8
	tombstoneMergeRows  = 2 << 20
	// A file lapses with its newest tombstone, so it spans at most this share of a lifetime.
	tombstoneSpanShare = 7
)

// tombstoneSchema has the key, the version, and a sequence number greater than
// that of any snapshot before the delete.
func (k keyColumns) tombstoneSchema() *types.Field {
	schema := types.NewSchema()
	for _, f := range k.all() {
		_, path := k.schema.ByID(f.ID)
		schema.Children = append(schema.Children, f.With(nil))
		schema.Children[len(schema.Children)-1].Name = path
	}
	return schema.Plus(mor.UpdatedSequence)
}

// scanTombstones visits the files' tombstones from old to new.
func (m *mirror) scanTombstones(ctx context.Context, files []snapshot.TombstoneFile, visit func(snapshot.TombstoneFile, *scan.Batch, *keyBatch)) error {
	tasks, byFile := make([]scan.Task, len(files)), map[*mor.File]snapshot.TombstoneFile{}
	for i, t := range files {
		tasks[i].File = m.set.View.TombstoneFile(t)
		byFile[tasks[i].File] = t
	}
	return m.scanKeys(ctx, tasks, m.columns, m.columns.tombstoneSchema(), func(b *scan.Batch, keys *keyBatch) { visit(byFile[b.File], b, keys) })
}

// loadTombstones reads the files from the first that the index lacks.
func (m *mirror) loadTombstones(ctx context.Context) error {
	settings := m.set.View.Settings
	files := settings.LiveTombstones(m.state.Tombstones)
	first := slices.IndexFunc(files, func(t snapshot.TombstoneFile) bool { return !m.buried[t.Name] })
	if first < 0 {
		return nil
	}
	m.noteBuried()
	return m.scanTombstones(ctx, files[first:], func(file snapshot.TombstoneFile, _ *scan.Batch, b *keyBatch) {
		lapses := minuteOf(settings.Lapse(file)) + 1
		m.each(b, func(i int, old index.Entry, slot index.Slot) {
			if m.row(old) == nil {
				m.index.Put(slot, b.keys[i], index.Entry{File: tombstoneID, Position: lapses, Version: b.version(i)})
			}
		})
	})
}

func (m *mirror) noteBuried() {
	clear(m.buried)
	for _, t := range m.state.Tombstones {
		m.buried[t.Name] = true
	}
}

// stageTombstones adds the resolution's tombstones to a change, whose schema has these columns.
func (r *resolution) stageTombstones(ctx context.Context, change *snapshot.Change, columns keyColumns) error {
	view := r.set.View
	files := view.Settings.LiveTombstones(change.State.Tombstones)
	if change.State.Tombstones = files; r.tombstones == nil || r.tombstones.Len() == 0 {
		return nil
	}
	now := time.Now().Unix()
	next := snapshot.TombstoneFile{Rows: int64(r.tombstones.Len()), Oldest: now, Newest: now}
	from := mergeFrom(files, &next, int64(view.Settings.TombstoneLife.Seconds())/tombstoneSpanShare)
	rows := types.NewVector(columns.tombstoneSchema())
	if err := r.scanTombstones(ctx, files[from:], func(_ snapshot.TombstoneFile, b *scan.Batch, _ *keyBatch) {
		rows.AppendRange(&b.Rows, 0, b.Rows.Len())
	}); err != nil {
		return err
	}
	rows.AppendRange(r.tombstones, 0, r.tombstones.Len())
	file, err := mor.WriteFile(ctx, &change.Stage, view.NewPath(snapshot.PrivateFile), mor.Layout{Schema: rows.Field}, rows, types.Sequence(nil, 0, rows.Len()))
	if err != nil {
		return err
	}
	next.Name, next.Size = path.Base(file.Path), file.Size
	files = append(files[:from], next)
	change.State.Tombstones, change.Pinned = files, []*mor.File{file}
	return nil
}

// mergeFrom returns the first of the files to merge with next, which it grows by them.
func mergeFrom(files []snapshot.TombstoneFile, next *snapshot.TombstoneFile, span int64) int {
	tier := func(rows int64) int { return bits.Len64(uint64(rows)/1024) / 3 }
	for from := len(files); ; {
		merged, start := *next, from
		for ; start > 0; start-- {
			t := files[start-1]
			if tier(t.Rows) > tier(next.Rows) || merged.Rows+t.Rows > tombstoneMergeRows || merged.Newest-t.Oldest > span {
				break
			}
			merged.Rows, merged.Oldest, merged.Newest = merged.Rows+t.Rows, min(merged.Oldest, t.Oldest), max(merged.Newest, t.Newest)
		}
		if from-start+1 < tombstoneMergeWidth {
			return from
		}
		*next, from = merged, start
	}
}
