package mor

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/types"
)

const (
	dictionaryBits  = 15 // the table has twice as many slots as a dictionary has entries at most
	dictionaryBytes = 256 << 10
)

// A dictionary is a column's distinct values, and the code of each of its values.
type dictionary struct {
	entries types.Vector
	codes   []int32
	table   []uint16 // an entry's code plus 1, or 0
	used    []uint32 // the slots of table to clear
	seen    []bool
}

// build reports whether the values repeat enough to be worth a dictionary. It
// gives up within a few hundred of them if they do not.
func (d *dictionary) build(values *types.Vector) bool {
	if d.table == nil {
		d.table = make([]uint16, 1<<dictionaryBits)
	}
	for _, slot := range d.used {
		d.table[slot] = 0
	}
	d.used = d.used[:0]
	d.entries.Reset(values.Field)
	d.codes, _ = types.Extend(d.codes[:0], values.Len())
	words := values.Field.InWords()
	if values.Uniform(0, values.Len()) {
		clear(d.codes)
		d.entries.Append(values.At(0))
		return true
	}
	for i := range d.codes {
		var slot uint32
		var code int32
		if words {
			slot, code = d.findWord(values.Words[i])
		} else {
			slot, code = d.findBytes(values.Bytes(i))
		}
		if code < 0 {
			code = int32(d.entries.Len())
			if int(code) > 512+i/2 || code == 1<<(dictionaryBits-1) || len(d.entries.Data) > dictionaryBytes {
				return false
			}
			d.entries.Append(values.At(i))
			d.table[slot], d.used = uint16(code+1), append(d.used, slot)
		}
		d.codes[i] = code
	}
	return d.entries.Len() > 0 && d.entries.Len() <= values.Len()/2
}

func (d *dictionary) findWord(word int64) (slot uint32, code int32) {
	for slot = uint32(uint64(word) * 0x9e3779b97f4a7c15 >> (64 - dictionaryBits)); ; slot = (slot + 1) % (1 << dictionaryBits) {
		if code = int32(d.table[slot]) - 1; code < 0 || d.entries.Words[code] == word {
			return slot, code
		}
	}
}

func (d *dictionary) findBytes(b []byte) (slot uint32, code int32) {
	for slot = uint32(xxh3.Hash(b) >> (64 - dictionaryBits)); ; slot = (slot + 1) % (1 << dictionaryBits) {
		if code = int32(d.table[slot]) - 1; code < 0 || bytes.Equal(d.entries.Bytes(int(code)), b) {
			return slot, code
		}
	}
}

// rangeOf is values.Range, comparing each distinct string only once.
func (d *dictionary) rangeOf(values *types.Vector, from, to int) (r types.Range) {
	if values.Field.InWords() {
		return values.Range(from, to)
	}
	d.seen = types.Repeat(d.seen[:0], false, d.entries.Len())
	for _, code := range d.codes[from:to] {
		d.seen[code] = true
	}
	for code, seen := range d.seen {
		if seen {
			r = r.Union(values.Field.RangeOf(d.entries.At(code)))
		}
	}
	return r
}
