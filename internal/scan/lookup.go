package scan

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// mostOpenFiles keeps a Finder well within a process's usual limit on descriptors.
const mostOpenFiles = 2048

// A Finder looks rows of one snapshot up by key. It narrows by partition, key
// range, bloom filter and page index, and keeps what it read for that in a
// bounded cache. It is safe for concurrent use.
type Finder struct {
	Key []*types.Field

	view    *snapshot.View
	set     *snapshot.FileSet
	deletes *mor.DeleteReader
	files   []*findable // from new to old

	mu           sync.Mutex
	recent       list.List // of open *findable, the last used in front
	held, budget int64
}

type findable struct {
	file   *mor.File
	ranges []types.Range // of the key's columns

	loading sync.Mutex
	reader  *mor.Reader
	dead    *mor.Mask // nil until a row is found

	// Guarded by the Finder's mu.
	place *list.Element
	users int
	held  int64
}

// NewFinder reads the snapshot's manifests. The caller closes it.
func NewFinder(ctx context.Context, view *snapshot.View, cacheBytes int64) (_ *Finder, err error) {
	f := &Finder{view: view, deletes: view.Source.Deletes(), budget: cacheBytes}
	if f.Key, err = view.KeyFields(); err != nil {
		return nil, err
	}
	if len(f.Key) == 0 {
		return nil, errors.New("table " + view.Table.Name + " has no key; scan it with a filter")
	}
	if f.set, err = view.FileSet(ctx, nil); err != nil {
		return nil, err
	}
	for _, file := range slices.Backward(f.set.Data()) {
		c := &findable{file: file}
		for _, column := range f.Key {
			c.ranges = append(c.ranges, file.Range(column))
		}
		f.files = append(f.files, c)
	}
	return f, nil
}

// Find returns the live rows of the keys, as schema, and for each key which row
// is its, or -1.
func (f *Finder) Find(ctx context.Context, keys [][]types.Value, schema *types.Field) (rows *types.Vector, rowOf []int, err error) {
	wanted, values := make(map[string][]int, len(keys)), make([][]types.Value, len(f.Key))
	for k, key := range keys {
		var joined []byte
		for i, column := range f.Key {
			joined, values[i] = column.AppendKey(joined, key[i]), append(values[i], key[i])
		}
		wanted[string(joined)] = append(wanted[string(joined)], k)
	}
	// With several columns the filter passes their every combination, so rows are matched again below.
	q := Query{Schema: f.view.Schema.Project(append(schema.LeafIDs(), types.IDs(f.Key)...)...), Filter: expr.Among(f.view.Schema, f.Key, values)}
	var candidates []*findable
	for _, c := range f.files {
		if q.Filter.MayMatch(func(column *types.Field) types.Range { return c.ranges[slices.Index(f.Key, column)] }) && snapshot.InPartitions(q.Filter, c.file) {
			candidates = append(candidates, c)
		}
	}
	rows, rowOf = types.NewVector(schema), types.Repeat(nil, -1, len(keys))
	// One key on a local disk is found soonest by stopping at the newest file that has it.
	width := 1
	if len(keys) > 1 || len(candidates) > 0 && storage.IsS3(candidates[0].file.Path) {
		width = parallel.Requests
	}
	var joined []byte
	for some := range slices.Chunk(candidates, width) {
		found, err := parallel.Map(ctx, width, some, func(ctx context.Context, c *findable) ([]*Batch, error) { return f.search(ctx, c, q) })
		if err != nil {
			return nil, nil, err
		}
		for _, b := range slices.Concat(found...) {
			key, asked := b.Rows.Columns(f.Key), b.Rows.View(schema)
			for i := range b.Positions {
				joined = types.AppendRowKey(joined[:0], key, i)
				for _, k := range wanted[string(joined)] {
					rowOf[k] = rows.Len()
				}
				if wanted[string(joined)] != nil {
					rows.AppendRange(asked, i, i+1)
					delete(wanted, string(joined))
				}
			}
			b.Release()
		}
		if len(wanted) == 0 {
			break
		}
	}
	return rows, rowOf, nil
}

func (f *Finder) search(ctx context.Context, c *findable, q Query) (found []*Batch, err error) {
	f.pin(c)
	defer f.unpin(c)
	c.loading.Lock()
	if c.reader == nil {
		c.reader, err = f.view.Source.Open(ctx, c.file)
	}
	c.loading.Unlock()
	for group := 0; err == nil && group < c.reader.Groups(); group++ {
		err = readGroup(ctx, c.reader, group, func(ctx context.Context) (_ *mor.Mask, err error) {
			c.loading.Lock()
			defer c.loading.Unlock()
			if c.dead == nil {
				c.dead, err = f.deletes.Dead(ctx, c.file, f.set.DeletesFor(c.file))
			}
			return c.dead, err
		}, q, true, func(b *Batch) error {
			found = append(found, b)
			return nil
		})
	}
	return found, err
}

func (f *Finder) pin(c *findable) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.users++; c.place == nil {
		c.place = f.recent.PushFront(c)
	}
	f.recent.MoveToFront(c.place)
}

// unpin notes what a file holds now, and closes the least used ones past the budget.
func (f *Finder) unpin(c *findable) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.users--; c.users == 0 && c.reader != nil {
		held := c.reader.Held() + c.file.Rows/8
		f.held, c.held = f.held+held-c.held, held
	}
	for e := f.recent.Back(); e != nil && (f.held > f.budget || f.recent.Len() > mostOpenFiles); {
		old := e.Value.(*findable)
		if e = e.Prev(); old.users == 0 {
			f.evict(old)
		}
	}
}

func (f *Finder) evict(c *findable) {
	if c.reader != nil {
		c.reader.Close()
	}
	f.recent.Remove(c.place)
	f.held, c.held, c.place, c.reader, c.dead = f.held-c.held, 0, nil, nil, nil
}

// Close closes the files. No Find may be running.
func (f *Finder) Close() {
	for f.recent.Len() > 0 {
		f.evict(f.recent.Front().Value.(*findable))
	}
}
