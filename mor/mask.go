package mor

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/nilas-io/nilas/internal/types"
)

// A Mask is a set of row positions in one file, usually its dead rows. It takes
// a bit for each row up to the last one set. A nil Mask is empty, for reading.
type Mask struct {
	words []uint64
	count int
}

// Count returns the number of positions.
func (m *Mask) Count() int {
	if m == nil {
		return 0
	}
	return m.count
}

func (m *Mask) word(i int) uint64 {
	if m == nil || i >= len(m.words) {
		return 0
	}
	return m.words[i]
}

// Has reports whether a position is set.
func (m *Mask) Has(position uint32) bool { return m.word(int(position/64))>>(position%64)&1 != 0 }

// Set adds a position.
func (m *Mask) Set(position uint32) { m.or(int(position/64), 1<<(position%64)) }

func (m *Mask) or(i int, word uint64) {
	if i >= len(m.words) {
		m.words = types.Repeat(m.words, 0, i+1-len(m.words))
	}
	m.count += bits.OnesCount64(word &^ m.words[i])
	m.words[i] |= word
}

// Union returns a new mask of the positions in m or in other.
func (m *Mask) Union(other *Mask) *Mask {
	out := new(Mask)
	if m != nil {
		out.words, out.count = slices.Clone(m.words), m.count
	}
	if other != nil {
		for i, word := range slices.Backward(other.words) {
			out.or(i, word)
		}
	}
	return out
}

// Minus returns a new mask of the positions in m and not in other.
func (m *Mask) Minus(other *Mask) *Mask {
	out := new(Mask)
	if m != nil {
		for i, word := range slices.Backward(m.words) {
			if word &^= other.word(i); word != 0 {
				out.or(i, word)
			}
		}
	}
	return out
}

// Between returns a new mask of the positions from:to.
func Between(from, to int64) *Mask { return new(Mask).Complement(to).Minus(new(Mask).Complement(from)) }

// Complement returns a new mask of the positions below rows that are not in m.
func (m *Mask) Complement(rows int64) *Mask {
	all := &Mask{words: types.Repeat(nil, ^uint64(0), int(rows/64))}
	all.words = append(all.words, 1<<(rows%64)-1)
	return all.Minus(m)
}

// All yields the positions in order.
func (m *Mask) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i := 0; m != nil && i < len(m.words); i++ {
			for word := m.words[i]; word != 0; word &= word - 1 {
				if !yield(uint32(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// AppendLive appends the positions in from:to that are not set.
func (m *Mask) AppendLive(dst []uint32, from, to int) []uint32 {
	if m.Count() == 0 {
		return types.Sequence(dst, from, to)
	}
	for base := from &^ 63; base < to; base += 64 {
		live := ^m.word(base / 64)
		if base < from {
			live &= ^uint64(0) << (from - base)
		}
		if to-base < 64 {
			live &= 1<<(to-base) - 1
		}
		for ; live != 0; live &= live - 1 {
			dst = append(dst, uint32(base+bits.TrailingZeros64(live)))
		}
	}
	return dst
}
