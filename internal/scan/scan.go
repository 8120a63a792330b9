// Package scan reads a snapshot's live rows as batches: by filter, by key, or
// as the difference from another snapshot. Package reader is its public face.
package scan

import (
	"context"
	"iter"
	"slices"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A Query is the columns to read, and a filter on the rows, which may be nil.
type Query struct {
	Schema *types.Field
	Filter *expr.Filter
	// Coarse says that the filter only prunes, so that other rows come too.
	Coarse bool
}

// NewQuery binds column names and a filter's text to a schema. No names means
// every column but, unless asked for, the lineage ones.
func NewQuery(schema *types.Field, columns []string, where string, lineage bool) (q Query, err error) {
	var ids []int
	for _, name := range columns {
		f, err := schema.Column(name)
		if err != nil {
			return q, err
		}
		ids = append(ids, f.ID)
	}
	hidden := schema.LineageColumns()
	for _, f := range schema.Children {
		if own := slices.Contains(hidden, f); own && lineage || !own && len(columns) == 0 {
			ids = append(ids, f.ID)
		}
	}
	if q.Schema = schema.Project(ids...); where != "" {
		q.Filter, err = expr.Parse(where, schema)
	}
	return q, err
}

// Pruner returns the filter as package snapshot takes it.
func (q Query) Pruner() snapshot.Pruner {
	if q.Filter == nil {
		return nil
	}
	return q.Filter
}

// A Task is a data file to read, without some of its rows.
type Task struct {
	File *mor.File
	// Skip returns the rows to leave out.
	Skip func(context.Context) (*mor.Mask, error)
	// Part of Parts says which share of the file's row groups to read. Parts is 0
	// for all of them.
	Part, Parts int
}

// Plan returns a task for each data file that may have matching live rows.
func Plan(ctx context.Context, view *snapshot.View, q Query) ([]Task, error) {
	files, err := view.FileSet(ctx, q.Pruner())
	if err != nil {
		return nil, err
	}
	return Tasks(files, view.Source.Deletes(), files.Data()), nil
}

// Tasks returns a task for the live rows of each of the given files of a set.
func Tasks(set *snapshot.FileSet, deletes *mor.DeleteReader, files []*mor.File) []Task {
	tasks := make([]Task, len(files))
	for i, f := range files {
		applying := set.DeletesFor(f)
		tasks[i] = Task{File: f, Skip: func(ctx context.Context) (*mor.Mask, error) { return deletes.Dead(ctx, f, applying) }}
	}
	return tasks
}

// A Batch is some rows of one file.
type Batch struct {
	Rows      types.Vector
	Positions []uint32
	File      *mor.File
}

var batches parallel.Pool[Batch]

// Release gives the batch's memory to a later one.
func (b *Batch) Release() { batches.Put(b) }

// Batches yields the tasks' matching rows in order. The caller may release each.
func Batches(ctx context.Context, source *mor.Source, tasks []Task, q Query) iter.Seq2[*Batch, error] {
	return Run(ctx, source, tasks, q, func(b *Batch) (*Batch, error) { return b, nil })
}

// Run is Batches with each passed through convert, which runs in parallel too.
func Run[T any](ctx context.Context, source *mor.Source, tasks []Task, q Query, convert func(*Batch) (T, error)) iter.Seq2[T, error] {
	// A row group is the unit of work, and this many batches hold one of nilas's.
	const ahead = 48
	units, workers := divide(tasks)
	return func(yield func(T, error) bool) {
		parallel.Stream(ctx, workers, ahead, parallel.Items(units), func(ctx context.Context, u unit, emit func(T) bool) error {
			return u.read(ctx, source, q, func(b *Batch) error {
				out, err := convert(b)
				if err == nil && !emit(out) {
					err = context.Cause(ctx)
				}
				return err
			})
		})(yield)
	}
}

// Each is Batches in no order, which needs no batch to wait in memory. It calls
// visit on several goroutines, and releases each batch afterwards.
func Each(ctx context.Context, source *mor.Source, tasks []Task, q Query, visit func(*Batch) error) error {
	units, workers := divide(tasks)
	return parallel.Do(ctx, workers, len(units), func(ctx context.Context, i int) error {
		return units[i].read(ctx, source, q, func(b *Batch) error {
			defer b.Release()
			return visit(b)
		})
	})
}

func divide(tasks []Task) (units []unit, workers int) {
	workers = parallel.Cores() + 1
	for _, t := range tasks {
		if storage.IsS3(t.File.Path) {
			workers = parallel.Cores() + 6
		}
		whole := max(t.Parts, 1)
		count := max(len(t.File.SplitOffsets)/whole, 1)
		shared := &sharedMask{load: t.Skip, users: count}
		for i := range count {
			units = append(units, unit{t.File, shared, t.Part*count + i, whole * count})
		}
	}
	return units, workers
}

// A unit is the row groups of a file that fall in one of so many equal parts.
type unit struct {
	file        *mor.File
	skip        *sharedMask
	part, parts int
}

// A sharedMask is loaded by the first of a file's units, and let go by the last.
type sharedMask struct {
	lock  parallel.Lock
	load  func(context.Context) (*mor.Mask, error)
	mask  *mor.Mask
	users int
}

func (s *sharedMask) take(ctx context.Context) (mask *mor.Mask, err error) {
	if err := s.lock.Acquire(ctx); err != nil {
		return nil, err
	}
	defer s.lock.Release()
	if mask = s.mask; mask == nil && s.load != nil {
		mask, err = s.load(ctx)
	}
	if s.users, s.mask = s.users-1, mask; s.users <= 0 {
		s.mask = nil
	}
	return mask, err
}

func (u unit) read(ctx context.Context, source *mor.Source, q Query, emit func(*Batch) error) error {
	skip, err := u.skip.take(ctx)
	if err != nil || skip.Count() == int(u.file.Rows) {
		return err
	}
	r, err := source.Open(ctx, u.file)
	if err != nil {
		return err
	}
	defer r.Close()
	for group := range r.Groups() {
		if group*u.parts/r.Groups() == u.part {
			if err := readGroup(ctx, r, group, func(context.Context) (*mor.Mask, error) { return skip, nil }, q, false, emit); err != nil {
				return err
			}
		}
	}
	return nil
}
