package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// A correction makes the rows that match a filter equal a commit's own rows.
type correction struct {
	filter *expr.Filter
	// asOf is the snapshot that the commit's rows were worked out from. Keys that
	// have changed since are left alone. It is nil for a plain delete.
	asOf *snapshot.View

	// drift has, for each key, the hashes of the rows that it has gained since
	// asOf less those that it has lost. Rewrites cancel out; changes do not.
	drift  *index.Index
	differ *scan.Differ
	schema *types.Field
	hashed map[string]bool // tombstone files

	// claimed are the keys that the resolution has already corrected. Among the
	// commit's own rows, versions count as usual.
	claimed *index.Index
	matches map[string][]*scan.Batch // the scope's keys, by data file
}

// DeleteWhere makes the next commit remove every row that matches a SQL
// condition as it lands, leaving a tombstone for each. It must be the commit's
// only change.
func (w *Writer) DeleteWhere(where string) error { return w.correct(where, "") }

// ReplaceWhere makes the next commit a correction: the rows that match a SQL
// condition become just those written from now until the commit, whatever their
// versions. Keys that have changed since asOf, a snapshot ID, tag or time, are
// left alone. Each row written must match the condition.
func (w *Writer) ReplaceWhere(where, asOf string) error {
	if asOf == "" || w.definition.Append {
		return w.blame(errors.New("a correction needs a table with a key, and the snapshot that it was worked out from"))
	}
	return w.correct(where, asOf)
}

func (w *Writer) correct(where, asOf string) (err error) {
	head := w.defined()
	switch {
	case head == nil:
		return w.blame(snapshot.ErrNoTable)
	case w.segments > 0 || w.open != nil && w.open.Rows.Len() > 0 || w.scope != nil:
		return w.blame(errors.New("commit the earlier changes first"))
	}
	if head, err = w.table.Refresh(w.ctx); err != nil {
		return err
	}
	c := &correction{schema: head.Schema, hashed: map[string]bool{}, matches: map[string][]*scan.Batch{}}
	if c.filter, err = expr.Parse(where, head.Schema); err != nil {
		return err
	}
	if asOf != "" {
		if c.asOf, err = head.At(asOf); err != nil {
			return err
		}
	}
	w.scope = c
	return w.enqueue(func(committer *committer) error {
		committer.revert()
		committer.correction = c
		return nil
	})
}

// checkScope refuses the first upsert that the correction's filter does not match.
func (c *correction) checkScope(changes *types.Changes) error {
	if c.asOf == nil {
		return errors.New("commit the delete before other changes")
	}
	tested := types.NewVector(c.filter.Schema())
	tested.AppendByName(changes.Rows)
	matching := c.filter.Select(tested, types.Sequence(nil, 0, tested.Len()))
	for row, op := range changes.Ops {
		if _, ok := slices.BinarySearch(matching, uint32(row)); !ok && op == types.Upsert {
			return &types.RowError{Row: row, Err: errors.New("it does not match the condition of the rows to replace")}
		}
	}
	return nil
}

func (c *correction) reason() string {
	if c.asOf == nil {
		return "delete"
	}
	return "correction"
}

func (c *correction) changed(k index.Key) bool {
	if c.drift == nil {
		return false
	}
	e, _ := c.drift.Find(k)
	return e.Version != 0
}

func (c *correction) owns(k index.Key) bool {
	_, slot := c.claimed.Find(k)
	return slot.Found
}

func (c *correction) claim(k index.Key, won bool) {
	if _, slot := c.claimed.Find(k); won {
		c.claimed.Put(slot, k, gone)
	}
}

func (c *correction) shift(k index.Key, by int64) {
	e, slot := c.drift.Find(k)
	c.drift.Put(slot, k, index.Entry{File: 1, Version: e.Version + by})
}

// follow brings drift up to the mirror's snapshot, for a new resolution.
func (c *correction) follow(ctx context.Context, m *mirror) (err error) {
	wide := !scan.IsNarrow(m.columns.key)
	if c.claimed = index.New(wide, false); c.asOf == nil {
		return nil
	}
	defer func() {
		if err != nil {
			c.drift = nil
		}
	}()
	if c.drift == nil {
		c.drift, c.differ = index.New(wide, true), scan.NewDiffer(c.asOf, nil)
		clear(c.hashed)
	}
	left, came, err := c.differ.Step(ctx, m.set.View)
	if err != nil {
		return err
	}
	type hashed struct{ keys, rows []index.Key }
	for sign, tasks := range map[int64][]scan.Task{-1: left, 1: came} {
		for b, err := range scan.Run(ctx, m.set.View.Source, tasks, scan.Query{Schema: c.schema}, func(b *scan.Batch) (hashed, error) {
			defer b.Release()
			return hashed{scan.AppendKeys(nil, m.hasher, b.Rows.Columns(m.columns.key)), scan.AppendHashes(nil, m.hasher, b.Rows.Children)}, nil
		}) {
			if err != nil {
				return err
			}
			for i, k := range b.keys {
				c.shift(k, sign*int64(b.rows[i].Hi))
			}
		}
	}
	// A key that came and went since asOf shows only in the tombstones.
	fresh := slices.DeleteFunc(slices.Clone(m.state.Tombstones), func(t snapshot.TombstoneFile) bool { return c.hashed[t.Name] })
	for _, t := range fresh {
		c.hashed[t.Name] = true
	}
	return m.readTombstones(ctx, fresh, func(b *keyBatch) {
		for i, sequence := range b.sequences {
			if sequence > c.asOf.Sequence() {
				c.shift(b.keys[i], 1)
			}
		}
	})
}

// removeScope kills the matching rows that the commit has not replaced and
// nobody has changed.
func (r *resolution) removeScope(ctx context.Context) error {
	c, view := r.correction, r.set.View
	var files []*tracked
	var unread []scan.Task
	for _, f := range r.set.Data() {
		if snapshot.MayHold(c.filter, f) {
			files = append(files, r.byPath[f.Path])
			if _, read := c.matches[f.Path]; !read {
				unread = append(unread, scan.Task{File: f}) // dead rows too: a rollback may revive them
			}
		}
	}
	found := map[string][]*scan.Batch{}
	for b, err := range scan.Batches(ctx, view.Source, unread, scan.Query{Schema: r.columns.schema, Filter: c.filter}) {
		if err != nil {
			return err
		}
		found[b.File.Path] = append(found[b.File.Path], b)
	}
	for _, t := range unread {
		c.matches[t.File.Path] = found[t.File.Path]
	}
	files = slices.DeleteFunc(files, func(t *tracked) bool { return len(c.matches[t.file.Path]) == 0 })
	if err := r.readDead(ctx, files); err != nil {
		return err
	}
	for _, t := range files {
		for _, b := range c.matches[t.file.Path] {
			r.removeMatches(t, b)
		}
	}
	return nil
}

func (r *resolution) removeMatches(t *tracked, b *scan.Batch) {
	key := b.Rows.Columns(r.columns.key)
	var keys []index.Key
	if len(key) > 0 {
		keys = scan.AppendKeys(nil, r.hasher, key)
	}
	for i, position := range b.Positions {
		keyed := len(key) > 0 && !types.HasNull(key, i)
		if t.dead.Has(position) || t.killed.Has(position) || keyed && r.correction.changed(keys[i]) {
			continue
		}
		r.kill(t, position)
		if r.counts.Removed++; !keyed {
			continue
		}
		var version int64
		if r.columns.order != nil {
			version = b.Rows.Find(r.columns.order.ID).Words[i]
		}
		old, slot := r.index.Find(keys[i])
		r.entomb(keys[i], old, slot, version)
		r.bury(key, i, version)
	}
}
