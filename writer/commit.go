package writer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A committer is the last stage of a Writer. It runs on one goroutine, and takes
// segments and commits in the order in which they were made.
type committer struct {
	*snapshot.Committer
	table      *snapshot.Table
	definition Definition
	hasher     index.Hasher
	budget     budget

	segments   []*segment
	correction *correction

	// Either may be nil, and is then built again from the table and the segments.
	mirror     *mirror
	resolution *resolution
	applied    int // how many of the segments the resolution has
	spareUndo  []undone
}

func newCommitter(w *Writer) *committer {
	return &committer{Committer: w.table.Committer(), table: w.table, definition: w.definition, hasher: w.hasher, budget: w.budget}
}

func (c *committer) blame(err error) error { return fmt.Errorf("table %s: %w", c.table.Name, err) }

// start finds out early whether an existing table can be written.
func (c *committer) start(ctx context.Context, head *snapshot.View) error {
	if head == nil || head.Settings.Provisional {
		return nil
	}
	if _, err := c.definition.bind(head.Schema); err != nil {
		return c.blame(err)
	}
	if head.Settings.Managed {
		return nil
	}
	return c.resolve(ctx, head)
}

// add resolves a segment as soon as its files are written, so that little is
// left to do at the commit.
func (c *committer) add(ctx context.Context, s *segment) (err error) {
	if <-s.prepared; s.err != nil {
		return s.err
	}
	c.segments = append(c.segments, s)
	var head *snapshot.View
	if c.resolution != nil && c.applied > 0 {
		head = c.resolution.set.View
	} else if head, err = c.table.Refresh(ctx); err != nil {
		return err
	}
	if err = c.resolve(ctx, head); head.Outlived(ctx, err) {
		return nil // the next step starts again from the head
	}
	return err
}

// rewind forgets all but the first segments.
func (c *committer) rewind(ctx context.Context, keep int) error {
	dropped := c.segments[keep:]
	c.segments = c.segments[:keep:keep]
	if c.revert(); c.table.Head() == nil || c.table.Head().Settings.Provisional {
		c.mirror = nil // the key's type may be about to change
	}
	for _, s := range dropped {
		for _, f := range s.files {
			_ = c.table.Store().Remove(ctx, f.Path) // clean-up takes it otherwise
		}
	}
	return nil
}

func (c *committer) forget() { c.mirror, c.resolution, c.applied = nil, nil, 0 }

func (c *committer) revert() {
	if c.resolution != nil && !c.resolution.revert() {
		c.mirror = nil
	}
	c.resolution, c.applied = nil, 0
}

// ErrOvertaken reports a commit that did not land, because the table changed in
// a way that calls for its rows to be written afresh.
var ErrOvertaken = errors.New("the commit was overtaken")

// resolve brings the resolution up to date with head and the segments.
func (c *committer) resolve(ctx context.Context, head *snapshot.View) (err error) {
	defer func() {
		if err != nil {
			err = c.abandon(err)
		}
	}()
	if c.definition.Append && c.correction == nil {
		return nil
	}
	columns, err := c.columnsAt(head)
	if err != nil {
		return c.blame(err)
	}
	if c.mirror != nil && (c.mirror.set.View.ID() != head.ID() || !c.mirror.columns.sameIDs(columns)) {
		c.revert()
	}
	if c.mirror != nil && !c.mirror.columns.sameLayout(columns) {
		c.forget()
	}
	for ok := false; !ok; {
		if c.mirror == nil {
			c.mirror = newMirror(c.hasher, columns, c.budget)
		}
		c.mirror.columns = columns
		if ok, err = c.mirror.advance(ctx, head); err != nil {
			return err
		} else if !ok {
			c.mirror = nil
		}
	}
	if c.resolution == nil {
		if c.resolution, err = c.mirror.resolve(ctx, c.correction, c.spareUndo); err != nil {
			return err
		}
		if n := c.resolution.counts.Removed; n > 0 && !head.Settings.Managed && !c.definition.Dedupe {
			return c.blame(fmt.Errorf("%d of its rows repeat another row's key; --dedupe keeps the winning row of each key and deletes the rest", n))
		}
	}
	for ; c.applied < len(c.segments); c.applied++ {
		if !c.segments[c.applied].columns.sameLayout(columns) {
			return c.blame(fmt.Errorf("%w: the type of the key or the ordering column has been changed", ErrOvertaken))
		}
		if err := c.resolution.apply(ctx, c.segments[c.applied]); err != nil {
			return err
		}
	}
	return nil
}

// abandon forgets a resolution that has failed, and says so if the cause is that
// clean-up has taken one of the segments' files.
func (c *committer) abandon(err error) error {
	c.forget()
	missing, ok := errors.AsType[*mor.Error](err)
	for _, s := range c.segments {
		if ok && errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(s.files, func(f *newFile) bool { return f.Path == missing.Path && c.table.Head().TooOld(f.File) }) {
			return c.blame(fmt.Errorf("%w: it took so long that clean-up has taken %s", ErrOvertaken, missing.Path))
		}
	}
	return err
}

// columnsAt returns the key and ordering column, and checks that they are still the table's.
func (c *committer) columnsAt(head *snapshot.View) (keyColumns, error) {
	if head.Settings.Provisional {
		return c.segments[0].columns, nil
	}
	settled, err := c.definition.settle(head)
	if err == nil && (settled.OrderBy != c.definition.OrderBy || !slices.Equal(settled.Key, c.definition.Key)) {
		err = errors.New("another writer has just defined it with another key or ordering column")
	}
	if err != nil {
		return keyColumns{}, err
	}
	return c.definition.bind(head.Schema)
}

// land commits the segments.
func (c *committer) land(ctx context.Context, fence Fence) (Result, error) {
	head := c.table.Head()
	if head == nil || head.Settings.Provisional && len(c.segments) == 0 {
		return Result{}, nil
	}
	var change *snapshot.Change
	landed, err := c.Commit(ctx, func(ctx context.Context, head *snapshot.View) (_ *snapshot.Change, err error) {
		change, err = c.rebase(ctx, head, fence)
		return change, err
	})
	if err != nil {
		return Result{}, err
	}
	result := Result{SnapshotID: landed.Head.ID(), Committed: change != nil}
	if change != nil {
		result.Counts = change.Counts
		for _, f := range change.Added {
			if f.IsData() {
				result.DataBytes += f.Size
			} else {
				result.DeleteBytes += f.Bytes()
			}
		}
	}
	if r := c.resolution; r != nil && landed.Exact && r.settle(ctx, landed.Head) == nil {
		c.spareUndo = r.undo
	} else if change == nil {
		c.revert()
	} else {
		c.mirror = nil
	}
	c.segments, c.correction, c.resolution, c.applied = nil, nil, nil, 0
	return result, nil
}

// rebase returns what the segments do to head, or nil if that is nothing.
func (c *committer) rebase(ctx context.Context, head *snapshot.View, fence Fence) (_ *snapshot.Change, err error) {
	change := &snapshot.Change{Reason: "ingest", Checks: true}
	if change.State, err = head.State(); err != nil {
		return nil, err
	}
	if fence != nil {
		if err := fence(&change.State); err != nil {
			return nil, c.blame(err)
		}
	}
	if err := c.resolve(ctx, head); err != nil {
		return nil, err
	}
	r := c.resolution
	if r != nil {
		err = r.flush(ctx)
	}
	if err == nil && c.correction != nil {
		change.Reason, err = c.correction.reason(), r.removeScope(ctx)
	}
	if err != nil {
		return nil, c.abandon(err)
	}
	if len(c.segments) == 0 && fence == nil && head.Settings.Managed && (r == nil || len(r.foreign)+len(r.killedIn) == 0) {
		return nil, nil
	}
	schema, spec, err := c.define(head, change)
	if err != nil {
		return nil, c.blame(err)
	}
	for _, s := range c.segments {
		if err := c.addFiles(ctx, head, change, s, schema, spec); err != nil {
			return nil, err
		}
	}
	if r == nil {
		for _, s := range c.segments {
			change.Counts.Add(snapshot.Counts{Input: s.input, Inserted: s.input})
		}
		return change, nil
	}
	if change.Counts = r.counts; len(c.segments) == 0 && c.correction == nil && len(r.foreign) > 0 {
		change.Reason = "reconcile"
	}
	columns, err := c.definition.bind(schema)
	if err != nil {
		return nil, err
	}
	return change, errors.Join(r.stageDeletes(ctx, change), r.stageTombstones(ctx, change, columns))
}

// define adds to a change the new columns, and the definition of a table that
// has none. It returns the schema and the spec after the change.
func (c *committer) define(head *snapshot.View, change *snapshot.Change) (schema *types.Field, spec *types.Spec, err error) {
	schema, spec = head.Schema, head.Spec
	lastID := head.Metadata().LastColumnID()
	for _, s := range c.segments {
		if drafts := s.schema.Drafts(); drafts != nil {
			if schema, err = types.Evolve(schema, drafts, &lastID); err != nil {
				return nil, nil, fmt.Errorf("%w: %w", ErrOvertaken, err)
			}
		}
	}
	if head.Settings.Provisional {
		schema, change.Identifiers = c.definition.identify(schema)
		if spec, err = c.definition.spec(1, schema); err != nil {
			return nil, nil, err
		}
		change.Spec = spec
	}
	if schema != head.Schema {
		change.Schema = schema
	}
	if !head.Settings.Managed {
		change.Properties = c.definition.properties(change.Identifiers)
	}
	return schema, spec, nil
}

// addFiles adds a segment's files to a change, but for those with no live row.
// It writes them again if another commit has taken the IDs of their new
// columns, or if they have waited so long that clean-up may take them.
func (c *committer) addFiles(ctx context.Context, head *snapshot.View, change *snapshot.Change, s *segment, schema *types.Field, spec *types.Spec) error {
	relabelled, changed := s.schema.Relabel(schema)
	columns, err := c.definition.bind(relabelled)
	if err != nil {
		columns = s.columns // a key column was renamed, which leaves its ID alone
	}
	if err := parallel.Do(ctx, parallel.Cores(), len(s.files), func(ctx context.Context, i int) error {
		f := s.files[i]
		if s.provisional {
			f.Partition = spec.Partition(f.Partition.Values)
		}
		if !changed && !head.TooOld(f.File) {
			return nil
		}
		again, err := rewrite(ctx, head, f.File, s.schema, mor.Layout{Schema: relabelled, Partition: f.Partition, Keys: columns.key})
		if err == nil {
			*f.File = *again
		}
		return err
	}); err != nil {
		return c.blame(fmt.Errorf("%w: its files had to be written again, which failed: %v", ErrOvertaken, err)) //nolint:errorlint // not to be retried: some now have the new IDs
	}
	s.schema, s.columns = relabelled, columns
	for _, f := range s.files {
		if r := c.resolution; r == nil || r.added[f.File] == nil || r.added[f.File].killed.Count() < int(f.Rows) {
			change.Added = append(change.Added, f.File)
		}
	}
	return nil
}

// rewrite copies a file, whose columns the layout has in the same order.
func rewrite(ctx context.Context, view *snapshot.View, file *mor.File, schema *types.Field, layout mor.Layout) (*mor.File, error) {
	rows := types.NewVector(layout.Schema)
	if err := view.Source.Scan(ctx, file, schema, nil, func(batch *types.Vector, _ []uint32) error {
		rows.AppendRange(batch, 0, batch.Len())
		return nil
	}); err != nil {
		return nil, err
	}
	return mor.WriteFile(ctx, view.Source.Store, view.NewPath(snapshot.DataFile), layout, rows, types.Sequence(nil, 0, rows.Len()))
}

// stageDeletes adds the killed rows to a change.
func (r *resolution) stageDeletes(ctx context.Context, change *snapshot.Change) error {
	var deletions []mor.Deletion
	for _, t := range r.killedIn {
		switch {
		case r.added[t.file] != nil && t.killed.Count() == int(t.file.Rows):
		case r.set.View.FormatVersion() < 3:
			deletions = append(deletions, mor.Deletion{Data: t.file, Rows: t.killed})
		default: // a file has one vector, which holds all its position deletes
			deletions = append(deletions, mor.Deletion{Data: t.file, Rows: t.dead.Union(t.killed)})
			change.Removed = append(change.Removed, r.set.Targeting(t.file)...)
		}
	}
	return change.AddDeletes(ctx, r.set.View, deletions, snapshot.ByPartition)
}
