package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

const filesPerPartition = 100

type event struct{ Shard, N int64 }

// metadata times planning and appending on tables of many files. All but a few
// of the files exist only in the manifests, which is all that either one reads.
func (b *bench) metadata(ctx context.Context) error {
	var plans, appends []time.Duration
	for _, files := range []int{b.size(1_000_000) / 100, b.size(1_000_000)} {
		plan, add, err := b.metadataAt(ctx, files)
		if err != nil {
			return err
		}
		fmt.Printf("%8d files: planning one partition %s, a small append %s\n", files, plan.Round(time.Microsecond), add.Round(time.Microsecond))
		plans, appends = append(plans, plan), append(appends, add)
	}
	ratio("planning time at a hundred times the files / before", plans[1], plans[0])
	ratio("append time at a hundred times the files / before", appends[1], appends[0])
	return nil
}

func (b *bench) metadataAt(ctx context.Context, files int) (plan, add time.Duration, err error) {
	config := b.local()
	w, err := writer.Open(ctx, tableName, writer.Options{Config: config, Definition: writer.Definition{Append: true, PartitionBy: "shard"}})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	appendOne := func(i int) error {
		if err := writer.Upsert(w, event{-1, int64(i)}); err != nil {
			return err
		}
		_, err := w.Commit()
		return err
	}
	if err := errors.Join(appendOne(0), addFiles(ctx, config, files)); err != nil {
		return 0, 0, err
	}
	if add, err = medianOf(101, appendOne); err != nil {
		return 0, 0, err
	}
	t, err := reader.Open(ctx, tableName, reader.Options{Config: config})
	if err != nil {
		return 0, 0, err
	}
	plan, err = medianOf(1001, func(i int) error {
		splits, err := t.Splits(ctx, fmt.Sprint("shard = ", i%50), 1)
		if err == nil && len(splits) != filesPerPartition {
			err = fmt.Errorf("the plan has %d files", len(splits))
		}
		return err
	})
	return plan, add, errors.Join(err, t.Close())
}

func medianOf(n int, work func(i int) error) (time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		if err := work(i); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[n/2], nil
}

func addFiles(ctx context.Context, config snapshot.Config, files int) (err error) {
	catalog, err := snapshot.OpenCatalog(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, catalog.Close()) }()
	view, err := catalog.Load(ctx, tableName)
	if err != nil {
		return err
	}
	set, err := view.FileSet(ctx, nil)
	for done := 0; done < files && err == nil; done += 10_000 {
		_, err = view.Table.Committer().Commit(ctx, func(_ context.Context, head *snapshot.View) (_ *snapshot.Change, err error) {
			change := &snapshot.Change{Reason: "benchmark"}
			for i := done; i < min(done+10_000, files); i++ {
				like, shard := set.Data()[0], types.Value{Word: int64(i / filesPerPartition)}
				f := &mor.File{Format: like.Format, Path: head.NewPath(snapshot.DataFile), Rows: like.Rows, Size: like.Size, Columns: slices.Clone(like.Columns)}
				bound := head.Schema.Children[0].AppendBinary(nil, shard)
				f.Partition, f.Columns[0].Lower, f.Columns[0].Upper = head.Spec.Partition([]types.Value{shard}), bound, bound
				change.Added = append(change.Added, f)
			}
			change.State, err = head.State()
			return change, err
		})
	}
	return err
}
