package compaction

import (
	"cmp"
	"context"
	"sort"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// An output turns sorted rows into files. One row group is gathered while the
// last is encoded.
type output struct {
	ctx    context.Context
	view   *snapshot.View
	shape  *shape
	result *rewritten

	partition types.Partition
	written   uint32
	gathered  *types.Vector

	// Only the encoding goroutine touches these while there is one.
	encoding errgroup.Group
	file     *mor.Writer
	filed    types.Partition
}

var rowGroups parallel.Pool[types.Vector]

func newOutput(ctx context.Context, view *snapshot.View, s *shape, result *rewritten) *output {
	o := &output{ctx: ctx, view: view, shape: s, result: result, partition: result.Partition}
	if o.partition.Spec.Stored.ID() != view.Spec.Stored.ID() && len(view.Spec.Fields) == 0 {
		o.partition = view.Spec.Partition(nil)
	}
	return o
}

// add takes the given rows of a batch of the held shape, in that order.
func (o *output) add(batch *types.Vector, rows []uint32) error {
	stored := len(o.shape.stored.Children)
	columns, origins, partition := batch.View(o.shape.stored), batch.Children[stored].Words, batch.Children[stored+1:][:o.shape.partitionFields]
	step := batch.Len()*(2<<20)/max(batch.Size(), 1) + 1
	for len(rows) > 0 {
		n := min(len(rows), step)
		if len(partition) > 0 {
			p := o.partitionOf(partition, rows[0])
			if n = sort.Search(n, func(i int) bool { return o.partitionOf(partition, rows[i]).Key != p.Key }); p.Key != o.partition.Key {
				if err := o.flush(); err != nil {
					return err
				}
				o.partition = p
			}
		}
		if o.gathered == nil {
			o.gathered = rowGroups.Get()
			o.gathered.Reset(o.shape.stored)
		}
		o.gathered.AppendRows(columns, rows[:n])
		for _, row := range rows[:n] {
			o.result.moved[origins[row]] = o.written
			o.written++
		}
		if rows = rows[n:]; o.gathered.Size() >= mor.GroupBytes {
			if err := o.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *output) partitionOf(columns []*types.Vector, row uint32) types.Partition {
	values := make([]types.Value, len(columns))
	for i, c := range columns {
		values[i] = c.At(int(row)).Clone()
	}
	return o.view.Spec.Partition(values)
}

func (o *output) flush() error {
	if err := o.encoding.Wait(); err != nil || o.gathered == nil {
		return err
	}
	rows, partition := o.gathered, o.partition
	o.gathered = nil
	o.encoding.Go(func() error {
		defer rowGroups.Put(rows)
		return o.encode(rows, partition)
	})
	return nil
}

func (o *output) encode(rows *types.Vector, partition types.Partition) (err error) {
	// A group is planned to fill one file, so only a real excess starts another.
	if target := o.view.Settings.TargetFileSize; o.file != nil && (partition.Key != o.filed.Key || o.file.Size() > target+target/4) {
		if err := o.closeFile(); err != nil {
			return err
		}
	}
	if o.file == nil {
		layout := mor.Layout{Schema: o.shape.stored, Partition: partition, Keys: o.shape.keys}
		if o.file, err = mor.Create(o.ctx, o.view.Source.Store, o.view.NewPath(snapshot.DataFile), layout); err != nil {
			return err
		}
		o.filed = partition
	}
	return o.file.Write(o.ctx, rows, types.Sequence(nil, 0, rows.Len()))
}

func (o *output) closeFile() error {
	file, err := o.file.Close()
	if err != nil {
		return err
	}
	// The rows are those of the snapshot that was read, so later equality deletes apply to them.
	file.Sequence, file.SortOrderID = o.view.Sequence(), o.shape.sortOrderID
	o.file, o.result.outputs = nil, append(o.result.outputs, file)
	return nil
}

// close finishes the files, unless there has been a failure.
func (o *output) close(failure error) error {
	if failure == nil {
		failure = o.flush()
	}
	if failure = cmp.Or(failure, o.encoding.Wait()); o.file == nil {
		return failure
	}
	defer o.file.Abort()
	if failure != nil {
		return failure
	}
	return o.closeFile()
}
