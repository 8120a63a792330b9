package writer

import (
	"context"
	"slices"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	// Up to this many keys are worth pruning files and pages by.
	fewKeys = 64 << 10
	// A file is busy if one probe finds one in so many of its keys.
	busyShare = 32
)

// probe makes the index exact for some keys, without loading the files that may
// hold them: it streams those files' keys past a sieve. Decoding takes some
// nanoseconds a key, and a lookup on disk a hundred microseconds, so one pass
// serves as many keys as memory holds.
func (m *mirror) probe(ctx context.Context, batches []*keyBatch) error {
	wanted, rows := make([]types.Range, len(m.columns.key)), 0
	for _, b := range batches {
		widen(wanted, b.ranges())
		rows += len(b.keys)
	}
	files, err := m.unloadedIn(ctx, wanted)
	if err != nil || len(files) == 0 {
		return err
	}
	stored := make([]types.Range, len(wanted))
	for _, t := range files {
		widen(stored, t.ranges)
	}
	s := keyScan{sieve: index.NewSieve(rows)}
	values := m.missing(batches, stored, s.sieve)
	if len(values[0]) == 0 {
		return nil
	}
	if s.files = files; len(values[0]) <= fewKeys {
		filter := expr.Among(m.columns.schema, m.columns.key, values)
		s.query = scan.Query{Filter: filter, Coarse: true}
		s.files = slices.DeleteFunc(files, func(t *tracked) bool {
			return !filter.MayMatch(func(f *types.Field) types.Range { return t.ranges[slices.Index(m.columns.key, f)] }) ||
				t.isData() && !snapshot.InPartitions(filter, t.file)
		})
	}
	if err := m.readDead(ctx, s.files); err != nil {
		return err
	}
	hits := map[*tracked]int{}
	return m.fill(ctx, s, func(t *tracked, found int) {
		hits[t] += found
		t.cold = t.cold && hits[t]*busyShare < t.live()
	})
}

// missing adds to the sieve the keys within the ranges that have no live row in
// the index. It returns their values by column, up to one more than fewKeys.
func (m *mirror) missing(batches []*keyBatch, ranges []types.Range, sieve index.Sieve) [][]types.Value {
	values := make([][]types.Value, len(ranges))
	for _, b := range batches {
		m.each(b, func(i int, e index.Entry, _ index.Slot) {
			if m.row(e) != nil {
				return
			}
			for c, column := range b.columns {
				if !ranges[c].Overlaps(column.Field.RangeOf(column.At(i))) {
					return
				}
			}
			sieve.Add(b.keys[i])
			for c := 0; c < len(values) && len(values[c]) <= fewKeys; c++ {
				values[c] = append(values[c], b.columns[c].At(i))
			}
		})
	}
	return values
}

func widen(ranges, by []types.Range) {
	for i := range ranges {
		ranges[i] = ranges[i].Union(by[i])
	}
}
