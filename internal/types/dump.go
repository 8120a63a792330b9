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
		return dumpWords(dst, v.Words[from:to])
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

// dumpWords keeps only the low halves if the high ones are all the same.
func dumpWords(dst []byte, words []int64) []byte {
	var varying int64
	for _, word := range words {
		varying |= word ^ words[0]
	}
	if len(words) < 2 || varying>>32 != 0 {
		return dump(append(dst, 0), words)
	}
	dst, halves := Extend(binary.LittleEndian.AppendUint64(append(dst, 1), uint64(words[0])), 4*len(words))
	for i, word := range words {
		binary.LittleEndian.PutUint32(halves[4*i:4*i+4], uint32(word))
	}
	return dst
}

func loadWords(src []byte, into *[]int64, n int) []byte {
	if src[0] == 0 {
		return load(src[1:], into)
	}
	high, halves := int64(binary.LittleEndian.Uint64(src[1:]))>>32<<32, src[9:]
	words, _ := Extend((*into)[:0], n)
	for i := range words {
		words[i] = high | int64(binary.LittleEndian.Uint32(halves[4*i:4*i+4]))
	}
	*into = words
	return halves[4*n:]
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
		src = loadWords(src, &v.Words, v.Len())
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
