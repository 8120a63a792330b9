package writer

import (
	"context"
	"math"
	"slices"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A keyBatch is the keys of some rows of one file, or of some deletes.
type keyBatch struct {
	keys      []index.Key
	columns   []*types.Vector // what the keys stand for
	versions  []int64         // nil without an ordering column
	positions []uint32        // nil for all the file's rows
	sequences []int64         // nil but in a tombstone file
}

func (b *keyBatch) version(i int) int64 {
	if b.versions == nil {
		return 0
	}
	return b.versions[i]
}

func (b *keyBatch) position(i int) uint32 {
	if b.positions == nil {
		return uint32(i)
	}
	return b.positions[i]
}

// pick returns a copy of some of the rows.
func (b *keyBatch) pick(rows []uint32) *keyBatch {
	picked := &keyBatch{keys: gather(b.keys, rows), versions: gather(b.versions, rows), positions: gather(b.positions, rows), sequences: gather(b.sequences, rows)}
	for _, column := range b.columns {
		own := types.NewVector(column.Field)
		own.AppendRows(column, rows)
		picked.columns = append(picked.columns, own)
	}
	return picked
}

func gather[T any](all []T, rows []uint32) []T {
	if all == nil {
		return nil
	}
	return types.Gather([]T{}, all, rows)
}

// ranges returns that of each of the key's columns.
func (b *keyBatch) ranges() (ranges []types.Range) {
	for _, column := range b.columns {
		r := column.Range(0, column.Len())
		r.Lower, r.Upper = r.Lower.Clone(), r.Upper.Clone()
		ranges = append(ranges, r)
	}
	return ranges
}

// keysOf fills keys from stored rows. Other engines allow nulls: a row with one
// in its key has no key, and a null version is the oldest.
func (k keyColumns) keysOf(b *scan.Batch, hasher index.Hasher, keys *keyBatch) {
	key := b.Rows.Columns(k.key)
	*keys = keyBatch{keys: scan.AppendKeys(keys.keys[:0], hasher, key), columns: key, positions: b.Positions}
	if sequences := b.Rows.Find(mor.UpdatedSequence.ID); sequences != nil {
		keys.sequences = sequences.Words
	}
	if k.order != nil {
		order := b.Rows.Find(k.order.ID)
		keys.versions = order.Words
		for i := order.FirstNull(); i >= 0 && i < order.Len(); i++ {
			if order.Valid[i] == 0 {
				order.Words[i] = math.MinInt64
			}
		}
	}
	if slices.ContainsFunc(key, func(v *types.Vector) bool { return v.FirstNull() >= 0 }) {
		*keys = *keys.pick(slices.DeleteFunc(types.Sequence(nil, 0, len(keys.keys)), func(row uint32) bool { return types.HasNull(key, int(row)) }))
	}
}

// A keyScan reads the keys of files' live rows, or of tombstone files.
type keyScan struct {
	files   []*tracked
	columns keyColumns
	query   scan.Query
	// sieve, if set, picks the keys to visit.
	sieve index.Sieve
}

type keyedBatch struct {
	rows *scan.Batch
	keyBatch
}

var keyedBatches parallel.Pool[keyedBatch]

func (b *keyedBatch) release() {
	b.rows.Release()
	keyedBatches.Put(b)
}

// scanKeys decodes and hashes in parallel, and visits in order. The keys last until visit returns.
func (m *mirror) scanKeys(ctx context.Context, s keyScan, visit func(*tracked, *keyBatch) error) error {
	tasks, byFile := make([]scan.Task, len(s.files)), make(map[*mor.File]*tracked, len(s.files))
	for i, t := range s.files {
		skip := t.dead
		if t.killed != nil {
			skip = skip.Union(t.killed)
		}
		if t.ahead > 0 {
			skip = skip.Union(mor.Between(t.file.Rows-int64(t.ahead), t.file.Rows))
		}
		tasks[i], byFile[t.file] = scan.Task{File: t.file, Skip: func(context.Context) (*mor.Mask, error) { return skip, nil }}, t
	}
	type found struct {
		file  *mor.File
		keys  *keyBatch
		whole *keyedBatch // nil if keys are a copy
	}
	for f, err := range scan.Run(ctx, m.set.View.Source, tasks, s.query, func(rows *scan.Batch) (found, error) {
		b := keyedBatches.Get()
		b.rows = rows
		if s.columns.keysOf(rows, m.hasher, &b.keyBatch); s.sieve == nil {
			return found{rows.File, &b.keyBatch, b}, nil
		}
		defer b.release()
		return found{rows.File, b.pick(s.sieve.AppendPassing(nil, b.keys)), nil}, nil
	}) {
		if err == nil {
			err = visit(byFile[f.file], f.keys)
		}
		if err != nil {
			return err
		}
		if f.whole != nil {
			f.whole.release()
		}
	}
	return nil
}
