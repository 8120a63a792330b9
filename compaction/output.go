package compaction

import (
	"cmp"
	"context"
	"sort"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// An output turns sorted rows into files. It encodes one batch while the next is merged.
type output struct {
	ctx    context.Context
	view   *snapshot.View
	shape  *shape
	result *rewritten

	// Only the encoding goroutine touches the rest while there is one.
	encoding         errgroup.Group
	file             *mor.Writer
	partition, filed types.Partition
}

func newOutput(ctx context.Context, view *snapshot.View, s *shape, result *rewritten) *output {
	o := &output{ctx: ctx, view: view, shape: s, result: result, partition: result.Partition}
	if o.partition.Spec.Stored.ID() != view.Spec.Stored.ID() && len(view.Spec.Fields) == 0 {
		o.partition = view.Spec.Partition(nil)
	}
	return o
}

// add takes over a batch of the held shape, to write in the order of rows.
func (o *output) add(batch *types.Vector, rows []uint32) error {
	if err := o.encoding.Wait(); err != nil {
		return err
	}
	o.encoding.Go(func() error {
		defer rowGroups.Put(batch)
		return o.write(batch, rows)
	})
	return nil
}

func (o *output) write(batch *types.Vector, rows []uint32) error {
	stored := len(o.shape.stored.Children)
	origins, partition := batch.Children[stored].Words, batch.Children[stored+1:][:o.shape.partitionFields]
	for _, row := range rows {
		o.result.origins = append(o.result.origins, uint32(origins[row]))
	}
	for n := len(rows); len(rows) > 0; rows = rows[n:] {
		if len(partition) > 0 {
			o.partition = o.partitionOf(partition, rows[0])
			n = sort.Search(len(rows), func(i int) bool { return o.partitionOf(partition, rows[i]).Key != o.partition.Key })
		}
		if err := o.encode(batch, rows[:n]); err != nil {
			return err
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

func (o *output) encode(batch *types.Vector, rows []uint32) (err error) {
	// A group is planned to fill one file, so only a real excess starts another.
	if target := o.view.Settings.TargetFileSize; o.file != nil && (o.partition.Key != o.filed.Key || o.file.Size() > target+target/4) {
		if err := o.closeFile(); err != nil {
			return err
		}
	}
	if o.file == nil {
		layout := mor.Layout{Schema: o.shape.stored, Partition: o.partition, Keys: o.shape.keys, LookedUp: o.shape.lookedUp}
		if o.file, err = mor.Create(o.ctx, o.view.Source.Store, o.view.NewPath(snapshot.DataFile), layout); err != nil {
			return err
		}
		o.filed = o.partition
	}
	return o.file.Write(o.ctx, batch, rows)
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
	if failure = cmp.Or(failure, o.encoding.Wait()); o.file == nil {
		return failure
	}
	defer o.file.Abort()
	if failure != nil {
		return failure
	}
	return o.closeFile()
}
