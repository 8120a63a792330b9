package compaction

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/nilas-io/nilas/internal/types"
)

// A sortColumn is one step of an order, on a field of the rows.
type sortColumn struct {
	field                 *types.Field
	descending, nullsLast bool
}

func (c sortColumn) compare(a, b types.Value) int {
	order := types.Compare(a, b)
	if a.Null != b.Null && c.nullsLast || a.Null == b.Null && c.descending {
		return -order
	}
	return order
}

// A sorter orders batches. It sorts by radix on 8 bytes of the first column, and
// compares whole rows only where those tie.
type sorter struct {
	columns       []sortColumn
	ranks, spares []ranked
	rows          []uint32
}

type ranked struct {
	rank uint64
	row  uint32
}

func (s *sorter) vectors(batch *types.Vector) []*types.Vector {
	vectors := make([]*types.Vector, len(s.columns))
	for i, c := range s.columns {
		vectors[i] = batch.Find(c.field.ID)
	}
	return vectors
}

func (s *sorter) compare(a []*types.Vector, i int, b []*types.Vector, j int) int {
	for n, c := range s.columns {
		if order := c.compare(a[n].At(i), b[n].At(j)); order != 0 {
			return order
		}
	}
	return 0
}

// sort returns the batch's rows in order. The next call reuses them.
func (s *sorter) sort(batch *types.Vector) []uint32 {
	if s.rows = types.Sequence(s.rows[:0], 0, batch.Len()); batch.Len() == 0 {
		return s.rows
	}
	vectors := s.vectors(batch)
	s.rank(vectors[0])
	s.radix()
	for from, to := 0, 0; from < len(s.ranks); from = to {
		for ; to < len(s.ranks) && s.ranks[to].rank == s.ranks[from].rank; to++ {
			s.rows[to] = s.ranks[to].row
		}
		if to-from > 1 {
			slices.SortFunc(s.rows[from:to], func(a, b uint32) int { return s.compare(vectors, int(a), vectors, int(b)) })
		}
	}
	return s.rows
}

// rank gives each row a number that never contradicts the order.
func (s *sorter) rank(v *types.Vector) {
	first, shared := s.columns[0], 0
	if !v.Field.InWords() {
		r := v.Range(0, v.Len())
		for shared < min(len(r.Lower.Bytes), len(r.Upper.Bytes)) && r.Lower.Bytes[shared] == r.Upper.Bytes[shared] {
			shared++
		}
	}
	s.ranks, _ = types.Extend(s.ranks[:0], v.Len())
	for row := range s.ranks {
		var rank uint64
		switch {
		case v.Valid[row] == 0:
			if first.nullsLast != first.descending {
				rank = math.MaxUint64
			}
		case len(v.Words) > 0:
			rank = uint64(v.Words[row]) ^ 1<<63
		default:
			var prefix [8]byte
			copy(prefix[:], v.Bytes(row)[shared:])
			rank = binary.BigEndian.Uint64(prefix[:])
		}
		if first.descending {
			rank = ^rank
		}
		s.ranks[row] = ranked{rank, uint32(row)}
	}
}

func (s *sorter) radix() {
	const digitBits = 11
	var varying uint64
	sorted := true
	for i, r := range s.ranks[1:] {
		varying, sorted = varying|(r.rank^s.ranks[0].rank), sorted && r.rank >= s.ranks[i].rank
	}
	s.spares, _ = types.Extend(s.spares[:0], len(s.ranks))
	for shift := 0; varying>>shift != 0 && !sorted; shift += digitBits {
		shift += bits.TrailingZeros64(varying >> shift)
		var starts [1<<digitBits + 1]uint32
		for _, r := range s.ranks {
			starts[r.rank>>shift%(1<<digitBits)+1]++
		}
		for digit := range 1 << digitBits {
			starts[digit+1] += starts[digit]
		}
		for _, r := range s.ranks {
			at := &starts[r.rank>>shift%(1<<digitBits)]
			s.spares[*at] = r
			*at++
		}
		s.ranks, s.spares = s.spares, s.ranks
	}
}
