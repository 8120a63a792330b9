package writer

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A segment is a run of changes, reduced so that their order no longer matters:
// first come its removes, and then at most one upsert or delete for each key.
type segment struct {
	schema  *types.Field
	columns keyColumns
	spec    *types.Spec
	// provisional says that the table had no definition yet.
	provisional bool

	prepared chan struct{} // closed once the rest is set
	err      error

	input, superseded int64
	files             []*newFile
	removes, deletes  *keyBatch
}

// A newFile is a data file that awaits its commit.
type newFile struct {
	*mor.File
	// keys are those of its rows. A huge commit lets them go, and reads them back.
	keys *keyBatch
}

type segmentScratch struct {
	keys    []index.Key
	winners []uint32
	lost    []bool
	upserts []uint32
}

var segmentScratches parallel.Pool[segmentScratch]

// prepare writes the segment's files. It calls encoded if it has done with
// changes before they are durable, so that no buffer waits for storage.
func (s *segment) prepare(ctx context.Context, view *snapshot.View, hasher index.Hasher, changes *types.Changes, encoded func()) error {
	scratch := segmentScratches.Get()
	defer segmentScratches.Put(scratch)
	rows, all := changes.Rows, &keyBatch{}
	s.input = int64(rows.Len())
	if len(s.columns.key) == 0 {
		scratch.upserts = types.Sequence(scratch.upserts[:0], 0, rows.Len())
	} else {
		all.columns = rows.Columns(s.columns.key)
		scratch.keys = scan.AppendKeys(scratch.keys[:0], hasher, all.columns)
		if all.keys = scratch.keys; s.columns.order != nil {
			all.versions = rows.Find(s.columns.order.ID).Words
		}
		removes, deletes := scratch.reduce(all, changes.Ops)
		s.removes, s.deletes = all.pick(removes), all.pick(deletes)
		s.superseded = s.input - int64(len(scratch.upserts)+len(removes)+len(deletes))
	}
	partitions, err := s.spec.Split(rows, scratch.upserts)
	if err != nil {
		return err
	}
	var done atomic.Int64
	s.files, err = parallel.Map(ctx, parallel.Requests, partitions, func(ctx context.Context, p types.PartitionRows) (*newFile, error) {
		out, err := mor.Create(ctx, view.Source.Store, view.NewPath(snapshot.DataFile), mor.Layout{Schema: s.schema, Partition: p.Partition, Keys: s.columns.key})
		if err != nil {
			return nil, err
		}
		defer out.Abort()
		if err := out.Write(ctx, rows, p.Rows); err != nil {
			return nil, err
		}
		f := new(newFile)
		if all.keys != nil {
			f.keys = all.pick(p.Rows)
		}
		if done.Add(1) == int64(len(partitions)) {
			encoded()
		}
		f.File, err = out.Close()
		return f, err
	})
	return err
}

// reduce sorts the rows by what they do, leaving out those that another row of
// the segment supersedes. It leaves the upserts in s.upserts.
//
// Of a key's upserts and deletes only the last with the greatest version can
// matter. A remove takes whichever row is current, so it is always kept, to act
// on the stored row; and if it follows the winner, the winner becomes a delete.
func (s *segmentScratch) reduce(all *keyBatch, ops []types.Op) (removes, deletes []uint32) {
	size := bits.Len(uint(len(ops))) + 1
	s.winners = types.Repeat(s.winners[:0], 0, 1<<size) // a row plus 1, or 0
	s.lost = types.Repeat(s.lost[:0], false, len(ops))
	for row, k := range all.keys {
		slot := k.Hi >> (64 - size)
		for s.winners[slot] != 0 && all.keys[s.winners[slot]-1] != k {
			slot = (slot + 1) & (1<<size - 1)
		}
		switch winner := int(s.winners[slot]) - 1; {
		case ops[row] == types.Remove:
			if winner >= 0 {
				ops[winner] = types.Delete
			}
		case winner >= 0 && all.version(winner) > all.version(row):
			s.lost[row] = true
		default:
			if s.winners[slot] = uint32(row + 1); winner >= 0 {
				s.lost[winner] = true
			}
		}
	}
	s.upserts = s.upserts[:0]
	for row, op := range ops {
		switch {
		case s.lost[row]:
		case op == types.Upsert:
			s.upserts = append(s.upserts, uint32(row))
		case op == types.Delete:
			deletes = append(deletes, uint32(row))
		default:
			removes = append(removes, uint32(row))
		}
	}
	return removes, deletes
}
