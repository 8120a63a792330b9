// Package writer changes an Iceberg table by primary key, one atomic commit at
// a time. It can run beside nilas's daemon, compaction and other writers: the
// table's ordering column decides between them.
//
//	w, err := writer.Open(ctx, "shop.orders", writer.Options{})
//	...
//	defer w.Close()
//	err = writer.Upsert(w, orders...)
//	...
//	result, err := w.Commit()
//
// A Writer belongs to one goroutine, and keeps every core busy behind it.
package writer

// Rows take this way:
//
//	Write      copies them into the open segment
//	prepare    drops what the segment itself supersedes, and writes the rest to data files
//	resolver   looks each key up in the index, and marks the loser of each pair dead
//	land       turns the marks into deletes, and commits
//
// Data files are written without asking the index, so the stages overlap, and a
// row that loses is simply dead on arrival. Rebasing on another's commit only
// undoes the marks and makes them again: no data file depends on the head.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/memory"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	// Back-pressure: this many segments hold rows, and this many steps wait.
	segmentBuffers = 3
	queuedSteps    = 8
)

// Options say where the table is, and what it is if it is new.
type Options struct {
	snapshot.Config
	Definition
	// Memory is the bytes that the writer plans for, the rest of the process
	// included. The default is Go's memory limit if one is set, or else a share
	// of the container's or the machine's. Keys that do not fit are found on disk.
	Memory int64
}

// A Writer gathers changes to one table and commits them.
type Writer struct {
	ctx        context.Context
	stop       context.CancelCauseFunc
	running    sync.WaitGroup
	failure    error // set by the committer as it stops
	closeOwned func() error

	table      *snapshot.Table
	definition Definition
	hasher     index.Hasher
	budget     budget

	// flushed is the table's schema plus the drafts of earlier segments.
	flushed, flushedBase *types.Field
	lastID               int
	open                 *types.Changes // nil between segments
	conformedTo          *types.Field   // the last input schema that open was checked against
	segments             int            // since the last commit
	scope                *correction    // of the current commit, if it is one

	input input // the last that a program wrote

	buffers chan *types.Changes
	steps   chan func(*committer) error
}

// Open returns a writer for a table, which the first commit creates if need be.
// ctx governs the writer for its whole life. The caller closes it.
func Open(ctx context.Context, name string, options Options) (*Writer, error) {
	catalog, err := snapshot.OpenCatalog(ctx, options.Config)
	if err != nil {
		return nil, err
	}
	table, err := catalog.Table(name)
	if err != nil {
		return nil, errors.Join(err, catalog.Close())
	}
	w, err := New(ctx, table, options.Definition, options.Memory)
	if err != nil {
		return nil, errors.Join(err, catalog.Close())
	}
	w.closeOwned = catalog.Close
	return w, nil
}

// New is Open for a table of a catalog that the caller keeps open. bytes is as
// Options.Memory. It serves nilas's own packages.
func New(ctx context.Context, table *snapshot.Table, definition Definition, bytes int64) (*Writer, error) {
	head, err := table.Refresh(ctx)
	if err == nil {
		err = head.Writable()
	}
	if err != nil && !errors.Is(err, snapshot.ErrNoTable) {
		return nil, err
	}
	w := &Writer{
		table: table, hasher: index.NewHasher(), budget: budget(cmp.Or(bytes, memory.Budget())), flushed: types.NewSchema(),
		buffers: make(chan *types.Changes, segmentBuffers), steps: make(chan func(*committer) error, queuedSteps),
	}
	if w.definition, err = definition.settle(head); err != nil {
		return nil, w.blame(err)
	}
	c := newCommitter(w)
	if err := c.start(ctx, head); err != nil {
		return nil, err
	}
	for range segmentBuffers {
		w.buffers <- new(types.Changes)
	}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	w.running.Go(func() {
		for {
			select {
			case step := <-w.steps:
				if w.failure = step(c); w.failure != nil {
					w.stop(w.failure)
					return
				}
			case <-w.ctx.Done():
				return
			}
		}
	})
	return w, nil
}

func (w *Writer) blame(err error) error { return fmt.Errorf("table %s: %w", w.table.Name, err) }

var errClosed = errors.New("the writer is closed")

// Close gives up whatever has not been committed.
func (w *Writer) Close() error {
	w.stop(errClosed)
	w.running.Wait()
	if closeOwned := w.closeOwned; closeOwned != nil {
		w.closeOwned = nil
		return closeOwned()
	}
	return nil
}

// Definition returns the table's definition.
func (w *Writer) Definition() Definition { return w.definition }

// Context ends, with the cause, when the writer fails. After that, or any
// failed commit, open another.
func (w *Writer) Context() context.Context { return w.ctx }

func (w *Writer) enqueue(step func(*committer) error) error {
	select {
	case w.steps <- step:
	case <-w.ctx.Done():
	}
	return context.Cause(w.ctx)
}

// defined returns the table's view, or nil while it has no definition.
func (w *Writer) defined() *snapshot.View {
	if head := w.table.Head(); head != nil && !head.Settings.Provisional {
		return head
	}
	return nil
}

// Write adds changes, matching their columns to the table's by name, and adding
// those that it lacks. If a row is at fault it adds none, and returns a
// *types.RowError. It serves nilas's own packages.
func (w *Writer) Write(changes *types.Changes) error {
	if changes.Rows.Len() == 0 {
		return context.Cause(w.ctx)
	}
	if w.open == nil {
		if err := w.openSegment(); err != nil {
			return err
		}
	}
	schema := w.open.Rows.Field
	if changes.Rows.Field != w.conformedTo {
		var err error
		if schema, err = w.grown(changes.Rows.Field); err != nil {
			return w.blame(err)
		}
	}
	if err := w.definition.check(changes, schema); err != nil {
		return err
	}
	if w.scope != nil {
		if err := w.scope.checkScope(changes); err != nil {
			return err
		}
	}
	w.reshape(schema)
	w.conformedTo = changes.Rows.Field
	w.open.Rows.AppendByName(changes.Rows)
	w.open.Ops = append(w.open.Ops, changes.Ops...)

	head := w.defined()
	switch size, limit := w.open.Rows.Size(), w.budget.segmentBytes(w.definition.PartitionBy != "" || head != nil && len(head.Spec.Fields) > 0); {
	case size >= limit:
		return w.flush(false)
	case size >= limit/4 && size < limit/2:
		w.open.Rows.Reserve(limit)
	}
	return context.Cause(w.ctx)
}

func (w *Writer) openSegment() error {
	if err := w.followSchema(); err != nil {
		return err
	}
	select {
	case w.open = <-w.buffers:
		w.open.Reset(w.flushed)
		w.conformedTo = nil
		return nil
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
}

// flush sends the open segment on its way. final says that it ends its commit.
func (w *Writer) flush(final bool) error {
	if w.open == nil || w.open.Rows.Len() == 0 {
		return context.Cause(w.ctx)
	}
	s, err := w.newSegment(final)
	if err != nil {
		return err
	}
	changes := w.open
	w.open, w.flushed, w.lastID = nil, s.schema, max(w.lastID, s.schema.LastID())
	w.segments++
	w.running.Go(func() {
		defer close(s.prepared)
		recycle := sync.OnceFunc(func() { w.buffers <- changes })
		defer recycle()
		s.err = s.prepare(w.ctx, w.table.Head(), w.hasher, changes, recycle)
	})
	return w.enqueue(func(c *committer) error { return c.add(w.ctx, s) })
}

// Mark returns a point in the current commit's changes to Rewind to. It serves
// nilas's own packages.
func (w *Writer) Mark() (Mark, error) {
	err := w.flush(false)
	return Mark{w.segments, w.flushed, w.flushedBase, w.lastID}, err
}

// A Mark is a point in one commit's changes.
type Mark struct {
	segments             int
	flushed, flushedBase *types.Field
	lastID               int
}

// Rewind forgets the changes since a mark, and the columns that they added.
func (w *Writer) Rewind(m Mark) error {
	if w.open != nil {
		w.buffers <- w.open
	}
	w.open, w.segments, w.flushed, w.flushedBase, w.lastID = nil, m.segments, m.flushed, m.flushedBase, m.lastID
	return w.enqueue(func(c *committer) error { return c.rewind(w.ctx, m.segments) })
}

// A Result describes a commit.
type Result struct {
	// SnapshotID is the table's snapshot after the commit.
	SnapshotID int64
	// Committed is false if there was nothing to commit.
	Committed bool
	snapshot.Counts
	// DataBytes and DeleteBytes are the sizes of the files that it added.
	DataBytes, DeleteBytes int64
}

// A Fence checks, on the very snapshot that a commit builds on, that the source
// is where the commit's records began, and moves it to where they ended.
type Fence func(*snapshot.State) error

// Seal ends a commit's changes and returns without waiting for it to land. The
// fence, which may be nil, and then landed are called on another goroutine. If
// the commit fails, the writer's Context ends. It serves nilas's own packages.
func (w *Writer) Seal(fence Fence, landed func(Result)) error {
	if err := w.flush(true); err != nil {
		return err
	}
	w.segments, w.scope = 0, nil
	return w.enqueue(func(c *committer) error {
		result, err := c.land(w.ctx, fence)
		if err == nil {
			landed(result)
		}
		return err
	})
}

// Wait returns once every sealed commit has landed, or the writer has failed.
func (w *Writer) Wait() error {
	idle := make(chan struct{})
	_ = w.enqueue(func(*committer) error { close(idle); return nil })
	select {
	case <-idle:
		return nil
	case <-w.ctx.Done():
		w.running.Wait() // only the committer knows whether it was cut short in a swap
		return cmp.Or(w.failure, context.Cause(w.ctx))
	}
}

// Commit makes the changes since the last commit visible, all or none. Unless
// its error matches snapshot.ErrOutcomeUnknown, an error means none.
func (w *Writer) Commit() (result Result, err error) {
	landed := false
	if err := w.Seal(nil, func(r Result) { result, landed = r, true }); err != nil && w.ctx.Err() == nil {
		return Result{}, err
	}
	if err := w.Wait(); !landed {
		return Result{}, err
	}
	return result, nil
}
