package compaction

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A rewritten group has its new files, and knows where each row went.
type rewritten struct {
	Group
	// wasDead is what was left out of each input, and isDead what is dead in it now.
	wasDead, isDead []*mor.Mask
	outputs         []*mor.File
	// origins has, for each row of the outputs, its number among all the inputs'.
	origins []uint32
}

// A shape is the rows as a rewrite holds them: the stored columns, then each
// row's number among the inputs, then any computed values to sort by.
type shape struct {
	stored, held *types.Field
	computed     []types.Transform
	order        []sortColumn
	// The first so many computed values are the partition, if that changes.
	partitionFields int
	keys, lookedUp  []*types.Field
	sortOrderID     *int
}

func shapeFor(view *snapshot.View, g Group) (s shape, err error) {
	if s.stored = view.Schema; view.FormatVersion() >= 3 {
		s.stored = s.stored.Plus(mor.RowID, mor.UpdatedSequence)
	}
	origin := &types.Field{ID: -1, Name: "origin", Kind: types.Long}
	s.held = s.stored.Plus(origin)
	compute := func(t types.Transform) (*types.Field, error) {
		if t.Apply == nil {
			return nil, fmt.Errorf("nilas cannot compute %s", t.Stored)
		}
		f := t.Result.With(nil)
		f.ID = -2 - len(s.computed)
		s.held, s.computed = s.held.Plus(f), append(s.computed, t)
		return f, nil
	}
	if g.Partition.Spec.Stored.ID() != view.Spec.Stored.ID() {
		for _, t := range view.Spec.Fields {
			f, err := compute(t)
			if err != nil {
				return s, err
			}
			s.order = append(s.order, sortColumn{field: f})
		}
		s.partitionFields = len(s.computed)
	}
	if s.keys, err = view.KeyFields(); err != nil {
		return s, err
	}
	lineage := view.Schema.LineageColumns()
	for _, f := range view.Schema.Children {
		if len(s.keys) > 0 && !slices.Contains(lineage, f) {
			s.lookedUp = append(s.lookedUp, f)
		}
	}
	order := view.Metadata().SortOrder()
	for _, step := range order.Fields() {
		source, _ := view.Schema.ByID(step.SourceID())
		if source == nil {
			return s, errors.New("its sort order names a column that it does not have")
		}
		t, err := types.BindTransform(step.Transform, source)
		if err == nil {
			source, err = compute(t)
		}
		if err != nil {
			return s, err
		}
		s.order = append(s.order, sortColumn{source, step.Direction == table.SortDESC, step.NullOrder == table.NullsLast})
		s.sortOrderID = new(order.OrderID())
	}
	for _, f := range append(slices.Clip(s.keys), origin) {
		s.order = append(s.order, sortColumn{field: f})
	}
	return s, nil
}

// rewrite writes a group's live rows to new files, in order.
func rewrite(ctx context.Context, files *snapshot.FileSet, deletes *mor.DeleteReader, g Group) (_ *rewritten, err error) {
	r, view := &rewritten{Group: g}, files.View
	if r.wasDead, err = files.Dead(ctx, deletes, g.Files); err != nil {
		return nil, err
	}
	if r.isDead = slices.Clone(r.wasDead); g.Expired || len(g.Files) == 0 {
		return r, nil
	}
	s, err := shapeFor(view, g)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", view.Table.Name, err)
	}
	sorted := newExternalSort(s.held, s.order)
	defer sorted.close()
	if err := r.read(ctx, view, &s, sorted); err != nil {
		return nil, err
	}
	out := newOutput(ctx, view, &s, r)
	err = sorted.drain(out.add)
	sorted.close() // which takes a while, so it is done beside the last encoding
	return r, out.close(err)
}

// read adds the live rows to a sort.
func (r *rewritten) read(ctx context.Context, view *snapshot.View, s *shape, sorted *externalSort) error {
	tasks, firstRows := make([]scan.Task, len(r.Files)), map[*mor.File]int64{}
	var rows, dead int64
	for i, f := range r.Files {
		tasks[i] = scan.Task{File: f, Skip: func(context.Context) (*mor.Mask, error) { return r.wasDead[i], nil }}
		firstRows[f], rows, dead = rows, rows+f.Rows, dead+int64(r.wasDead[i].Count())
	}
	if rows > math.MaxUint32 {
		return errors.New("too many rows to rewrite at once")
	}
	r.origins = make([]uint32, 0, rows-dead)
	return scan.Each(ctx, view.Source, tasks, scan.Query{Schema: s.stored}, func(b *scan.Batch) error {
		return sorted.add(func(held *types.Vector) { s.hold(held, b, firstRows[b.File]) })
	})
}

// hold appends a batch that was read to rows of the held shape.
func (s *shape) hold(held *types.Vector, b *scan.Batch, firstRow int64) {
	inherit(b.Rows.Find(mor.UpdatedSequence.ID), func(int) int64 { return b.File.Sequence })
	if first := b.File.FirstRowID; first != nil {
		inherit(b.Rows.Find(mor.RowID.ID), func(i int) int64 { return *first + int64(b.Positions[i]) })
	}
	n := b.Rows.Len()
	held.Valid = append(held.Valid, b.Rows.Valid...)
	for i, column := range b.Rows.Children {
		held.Children[i].AppendRange(column, 0, n)
	}
	extra := held.Children[len(b.Rows.Children):]
	for _, position := range b.Positions {
		extra[0].AppendWord(firstRow + int64(position))
	}
	for c := range s.computed {
		t := &s.computed[c]
		source := b.Rows.Find(t.Source.ID)
		for i := range n {
			extra[1+c].Append(t.Of(source, i))
		}
	}
}

// inherit writes out the row lineage that a file leaves implicit.
func inherit(v *types.Vector, value func(i int) int64) {
	for i := 0; v != nil && i < v.Len(); i++ {
		if v.Valid[i] == 0 {
			v.Valid[i], v.Words[i] = 1, value(i)
		}
	}
}
