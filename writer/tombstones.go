package writer

import (
	"context"
	"maps"
	"math/bits"
	"path"
	"time"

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

// followTombstones tracks the state's tombstone files that have not lapsed, and no others.
func (m *mirror) followTombstones() {
	view, old := m.set.View, m.graves
	m.graves = map[string]*tracked{}
	for _, f := range view.Settings.LiveTombstones(m.state.Tombstones) {
		t := old[f.Name]
		if delete(old, f.Name); t == nil {
			t = m.grave(f)
			m.unloaded[t] = true
		}
		m.graves[f.Name] = t
	}
	for _, t := range old {
		m.drop(t)
	}
}

func (m *mirror) grave(f snapshot.TombstoneFile) *tracked {
	return &tracked{file: m.set.View.TombstoneFile(f), lapses: minuteOf(m.set.View.Settings.Lapse(f)) + 1}
}

// followOwn is follow to the mirror's own commit, whose tombstone file the index
// has already, unless it took in files that the index lacks.
func (m *mirror) followOwn(ctx context.Context, head *snapshot.View) error {
	before, lacked := maps.Clone(m.graves), map[string]bool{}
	for name, t := range before {
		lacked[name] = m.unloaded[t]
	}
	_, err := m.follow(ctx, head)
	complete := true
	for name := range before {
		complete = complete && (m.graves[name] != nil || !lacked[name])
	}
	for name, t := range m.graves {
		if before[name] == nil && complete {
			delete(m.unloaded, t)
		}
	}
	return err
}

// readTombstones visits the files' tombstones from old to new.
func (m *mirror) readTombstones(ctx context.Context, files []snapshot.TombstoneFile, visit func(*keyBatch)) error {
	s := keyScan{columns: m.columns, query: scan.Query{Schema: m.columns.tombstoneSchema()}}
	for _, f := range files {
		s.files = append(s.files, m.grave(f))
	}
	return m.scanKeys(ctx, s, func(_ *tracked, b *keyBatch) error {
		visit(b)
		return nil
	})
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
	var merged []scan.Task
	for _, f := range files[from:] {
		merged = append(merged, scan.Task{File: view.TombstoneFile(f)})
	}
	for b, err := range scan.Batches(ctx, view.Source, merged, scan.Query{Schema: r.columns.tombstoneSchema()}) {
		if err != nil {
			return err
		}
		rows.AppendRange(&b.Rows, 0, b.Rows.Len())
		b.Release()
	}
	rows.AppendRange(r.tombstones, 0, r.tombstones.Len())
	file, err := mor.WriteFile(ctx, &change.Stage, view.NewPath(snapshot.PrivateFile), mor.Layout{Schema: rows.Field, Keys: columns.key}, rows, types.Sequence(nil, 0, rows.Len()))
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
