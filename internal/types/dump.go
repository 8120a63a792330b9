package types

import (
	"bytes"
	"encoding/binary"
)

// Dump appends the entries from:to as they are in memory, for Load in the same
// process. Of a column that has one value throughout, it keeps one.
func (v *Vector) Dump(dst []byte, from, to int) []byte {
	dst = binary.AppendUvarint(dst, uint64(to-from))
	if v.Uniform(from, to) {
		to = from + 1
	}
	if dst = binary.AppendUvarint(dst, uint64(to-from)); bytes.IndexByte(v.Valid[from:to], 0) < 0 {
		dst = dump(dst, v.Valid[:0])
	} else {
		dst = dump(dst, v.Valid[from:to])
	}
	switch {
	case v.Field.InWords():
		return dump(dst, v.Words[from:to])
	case v.Field.Kind != Struct:
		dst = dump(dst, v.Offsets[from:to+1])
		if from, to = int(v.Offsets[from]), int(v.Offsets[to]); !v.Field.Nested() {
			return dump(dst, v.Data[from:to])
		}
	}
	for _, c := range v.Children {
		dst = c.Dump(dst, from, to)
	}
	return dst
}

func dump[T byte | uint32 | int64](dst []byte, all []T) []byte {
	return appendAll(binary.AppendUvarint(dst, uint64(len(all))), Cast[byte](all))
}

// Load replaces v's entries by those that Dump gave for the same field, and
// returns what follows them.
func (v *Vector) Load(src []byte) []byte {
	entries, used := binary.Uvarint(src)
	kept, more := binary.Uvarint(src[used:])
	src = load(src[used+more:], &v.Valid)
	v.Valid = Repeat(v.Valid, 1, int(kept)-len(v.Valid))
	switch {
	case v.Field.InWords():
		src = load(src, &v.Words)
	case v.Field.Kind != Struct:
		src = load(src, &v.Offsets)
		for i, first := 0, v.Offsets[0]; i < len(v.Offsets); i++ {
			v.Offsets[i] -= first
		}
		if !v.Field.Nested() {
			src = load(src, &v.Data)
		}
	}
	for _, c := range v.Children {
		src = c.Load(src)
	}
	if more := int(entries) - v.Len(); more > 0 {
		v.AppendRepeated(new(v.At(0)), more)
	}
	return src
}

func load[T byte | uint32 | int64](src []byte, into *[]T) []byte {
	n, used := binary.Uvarint(src)
	*into, _ = Extend((*into)[:0], int(n))
	return src[used+copy(Cast[byte](*into), src[used:]):]
}
