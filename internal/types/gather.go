package types

import "bytes"

// AppendRows appends the given entries of src, which has v's type.
func (v *Vector) AppendRows(src *Vector, rows []uint32) {
	most := src.Len() <= 4*len(rows) // so that a look at all of src is cheap beside them
	if most && src.Uniform(0, src.Len()) {
		v.AppendRepeated(new(src.At(0)), len(rows))
		return
	}
	if most && src.FirstNull() < 0 {
		v.Valid = Repeat(v.Valid, 1, len(rows))
	} else {
		v.Valid = Gather(v.Valid, src.Valid, rows)
	}
	switch {
	case v.Field.InWords():
		v.Words = Gather(v.Words, src.Words, rows)
	case !v.Field.Nested():
		v.gatherBytes(src, rows)
	case v.Field.Kind != Struct:
		var elements []uint32
		for _, row := range rows {
			for e := src.Offsets[row]; e < src.Offsets[row+1]; e++ {
				elements = append(elements, e)
			}
			v.Offsets = append(v.Offsets, uint32(v.Children[0].Len()+len(elements)))
		}
		rows = elements
	}
	for i, c := range v.Children {
		c.AppendRows(src.Children[i], rows)
	}
}

func (v *Vector) gatherBytes(src *Vector, rows []uint32) {
	var ends []uint32
	v.Offsets, ends = Extend(v.Offsets, len(rows))
	offsets, at := src.Offsets, uint32(len(v.Data))
	end := at
	for i, row := range rows {
		end += offsets[row+1] - offsets[row]
		ends[i] = end
	}
	v.Data, _ = Extend(v.Data, int(end-at)+shortCopy)
	copyEntries(v.Data, src.Data[:cap(src.Data)], at, ends, offsets, rows)
	v.Data = v.Data[:end]
}

// A copy of this fixed size is a few instructions, where copy is a call.
const shortCopy = 32

// copyEntries stands alone so that its loop keeps to registers.
func copyEntries(to, from []byte, at uint32, ends, offsets, rows []uint32) {
	for i, row := range rows {
		start, end := int(offsets[row]), ends[i]
		if end-at <= shortCopy && start+shortCopy <= len(from) {
			d, s := (*[shortCopy]byte)(to[at:int(at)+shortCopy:int(at)+shortCopy]), (*[shortCopy]byte)(from[start:start+shortCopy:start+shortCopy])
			*(*[16]byte)(d[:]) = *(*[16]byte)(s[:])
			*(*[16]byte)(d[16:]) = *(*[16]byte)(s[16:])
		} else {
			copy(to[at:end], from[start:])
		}
		at = end
	}
}

// Uniform reports whether the entries from:to of a primitive are several, and all the same.
func (v *Vector) Uniform(from, to int) bool {
	if to-from < 2 || v.Field.Nested() || !periodic(v.Valid[from:to], 1) {
		return false
	}
	if v.Field.InWords() {
		return periodic(Cast[byte](v.Words[from:to]), 8)
	}
	length := v.Offsets[from+1] - v.Offsets[from]
	if !periodic(v.Data[v.Offsets[from]:v.Offsets[to]], int(length)) {
		return false
	}
	for i := from + 1; i < to; i++ {
		if v.Offsets[i+1]-v.Offsets[i] != length {
			return false
		}
	}
	return true
}

func periodic(b []byte, period int) bool { return bytes.Equal(b[period:], b[:len(b)-period]) }
