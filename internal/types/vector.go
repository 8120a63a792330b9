package types

import (
	"bytes"
	"slices"
)

// A Vector is a column of values. A batch of rows is a Vector of a schema.
//
// A null has a zero word, no bytes and no elements. The children of a struct
// have an entry for each of its entries, null where the struct is.
type Vector struct {
	Field *Field
	Valid []byte // 1 for a value, 0 for a null
	Words []int64
	// Offsets delimit the entries in Data, or a list's or map's in Children.
	Offsets  []uint32
	Data     []byte
	Children []*Vector
}

// NewVector returns an empty vector of f.
func NewVector(f *Field) *Vector {
	v := new(Vector)
	v.Reset(f)
	return v
}

// Reset empties v and makes it a vector of f, keeping its memory.
func (v *Vector) Reset(f *Field) {
	v.Field, v.Valid, v.Words, v.Data, v.Offsets = f, v.Valid[:0], v.Words[:0], v.Data[:0], append(v.Offsets[:0], 0)
	v.Children = v.Children[:min(len(v.Children), len(f.Children))]
	for i, c := range f.Children {
		if i == len(v.Children) {
			v.Children = append(v.Children, new(Vector))
		}
		v.Children[i].Reset(c)
	}
}

// Len returns the number of entries.
func (v *Vector) Len() int { return len(v.Valid) }

// Size returns the bytes that v's entries take.
func (v *Vector) Size() int {
	size := len(v.Valid) + 8*len(v.Words) + 4*len(v.Offsets) + len(v.Data)
	for _, c := range v.Children {
		size += c.Size()
	}
	return size
}

// Reserve makes room for v to grow to so many bytes, in the proportions that it
// has. That leaves no garbage, as growing by steps does.
func (v *Vector) Reserve(size int) { v.reserve(float64(size) / float64(v.Size())) }

func (v *Vector) reserve(scale float64) {
	v.Valid, v.Words, v.Offsets, v.Data = scaled(v.Valid, scale), scaled(v.Words, scale), scaled(v.Offsets, scale), scaled(v.Data, scale)
	for _, c := range v.Children {
		c.reserve(scale)
	}
}

// FirstNull returns the position of the first null, or -1.
func (v *Vector) FirstNull() int { return bytes.IndexByte(v.Valid, 0) }

// Bytes returns entry i of a vector held in bytes.
func (v *Vector) Bytes(i int) []byte { return v.Data[v.Offsets[i]:v.Offsets[i+1]] }

// At returns entry i of a primitive vector. It shares v's memory.
func (v *Vector) At(i int) Value {
	switch {
	case v.Valid[i] == 0:
		return Null
	case len(v.Words) > 0:
		return Value{Word: v.Words[i]}
	}
	return Value{Bytes: v.Bytes(i)}
}

// Find returns the vector of the column, or field within structs, that has the
// given ID, or nil.
func (v *Vector) Find(id int) *Vector {
	for _, c := range v.Children {
		if c.Field.ID == id {
			return c
		}
		if c.Field.Kind == Struct {
			if found := c.Find(id); found != nil {
				return found
			}
		}
	}
	return nil
}

// Lookup is Find by name or dotted path.
func (v *Vector) Lookup(path string) *Vector {
	if f := v.Field.Lookup(path); f != nil {
		return v.Find(f.ID)
	}
	return nil
}

// Columns returns the vector of each field.
func (v *Vector) Columns(fields []*Field) []*Vector {
	out := make([]*Vector, len(fields))
	for i, f := range fields {
		out[i] = v.Find(f.ID)
	}
	return out
}

// View returns v's rows under a projection of its schema, sharing its memory.
func (v *Vector) View(schema *Field) *Vector {
	out := &Vector{Field: schema, Valid: v.Valid}
	for _, f := range schema.Children {
		c := v.Find(f.ID)
		if f.Kind == Struct && f != c.Field {
			c = c.View(f)
		}
		out.Children = append(out.Children, c)
	}
	return out
}

// AppendWord appends a value held in a word.
func (v *Vector) AppendWord(word int64) {
	v.Valid = append(v.Valid, 1)
	v.Words = append(v.Words, word)
}

// AppendBytes appends a value held in bytes.
func (v *Vector) AppendBytes(b []byte) {
	v.Valid = append(v.Valid, 1)
	v.Data = append(v.Data, b...)
	v.Offsets = append(v.Offsets, uint32(len(v.Data)))
}

// Append appends a primitive value, or a null of any type.
func (v *Vector) Append(x Value) {
	switch {
	case x.Null:
		v.AppendNulls(1)
	case v.Field.InWords():
		v.AppendWord(x.Word)
	default:
		v.AppendBytes(x.Bytes)
	}
}

// EndNested appends a struct, list or map whose children have just been appended.
func (v *Vector) EndNested() {
	v.Valid = append(v.Valid, 1)
	if v.Field.Kind != Struct {
		v.Offsets = append(v.Offsets, uint32(v.Children[0].Len()))
	}
}

// AppendNulls appends n nulls.
func (v *Vector) AppendNulls(n int) {
	v.Valid = Repeat(v.Valid, 0, n)
	switch {
	case v.Field.InWords():
		v.Words = Repeat(v.Words, 0, n)
	case v.Field.Kind == Struct:
		for _, c := range v.Children {
			c.AppendNulls(n)
		}
	default:
		v.Offsets = Repeat(v.Offsets, v.Offsets[len(v.Offsets)-1], n)
	}
}

// AppendRepeated appends x n times. A nil x is null.
func (v *Vector) AppendRepeated(x *Value, n int) {
	switch {
	case x == nil || x.Null:
		v.AppendNulls(n)
	case v.Field.InWords():
		v.Valid, v.Words = Repeat(v.Valid, 1, n), Repeat(v.Words, x.Word, n)
	default:
		end := uint32(len(v.Data))
		v.Valid, v.Data = Repeat(v.Valid, 1, n), repeatAll(v.Data, x.Bytes, n)
		for range n {
			end += uint32(len(x.Bytes))
			v.Offsets = append(v.Offsets, end)
		}
	}
}

// AppendRange appends the entries from:to of src, which has v's type.
func (v *Vector) AppendRange(src *Vector, from, to int) {
	v.Valid = appendAll(v.Valid, src.Valid[from:to])
	switch {
	case v.Field.InWords():
		v.Words = appendAll(v.Words, src.Words[from:to])
		return
	case v.Field.Kind != Struct:
		shift := v.Offsets[len(v.Offsets)-1] - src.Offsets[from]
		var tail []uint32
		v.Offsets, tail = Extend(v.Offsets, to-from)
		for i, offset := range src.Offsets[from+1 : to+1] {
			tail[i] = offset + shift
		}
		from, to = int(src.Offsets[from]), int(src.Offsets[to])
		if !v.Field.Nested() {
			v.Data = appendAll(v.Data, src.Data[from:to])
		}
	}
	for i, c := range v.Children {
		c.AppendRange(src.Children[i], from, to)
	}
}

// AppendByName appends all of src, matching struct fields by name. Fields that
// src lacks take their write default. v's types must hold src's.
func (v *Vector) AppendByName(src *Vector) {
	switch {
	case v.Field.InWords() != src.Field.InWords(): // a decimal that has been widened
		for i := range src.Len() {
			x := src.At(i)
			if !x.Null {
				x = v.Field.DecimalOfWord(x.Word)
			}
			v.Append(x)
		}
		return
	case !v.Field.Nested():
		v.AppendRange(src, 0, src.Len())
		return
	case v.Field.Kind != Struct:
		for _, offset := range src.Offsets[1:] {
			v.Offsets = append(v.Offsets, uint32(v.Children[0].Len())+offset)
		}
	}
	v.Valid = append(v.Valid, src.Valid...)
	for i, c := range v.Children {
		if v.Field.Kind == Struct && (i >= len(src.Children) || src.Children[i].Field.Name != c.Field.Name) {
			i = slices.IndexFunc(src.Children, func(s *Vector) bool { return s.Field.Name == c.Field.Name })
		}
		if i >= 0 {
			c.AppendByName(src.Children[i])
		} else {
			c.AppendWhere(c.Field.WriteDefault, src.Valid)
		}
	}
}

// AppendWhere appends x for each set byte of valid, and a null for the others.
func (v *Vector) AppendWhere(x *Value, valid []byte) {
	if x == nil || bytes.IndexByte(valid, 0) < 0 {
		v.AppendRepeated(x, len(valid))
		return
	}
	for _, ok := range valid {
		v.AppendRepeated(x, int(ok))
		v.AppendNulls(int(1 - ok))
	}
}

// Range returns the Range of entries from:to of a primitive vector. Its bounds
// share v's memory.
func (v *Vector) Range(from, to int) Range {
	r := Range{HasNulls: bytes.IndexByte(v.Valid[from:to], 0) >= 0}
	if v.Field.InWords() && !r.HasNulls && from < to {
		lower, upper := v.Words[from], v.Words[from]
		for _, word := range v.Words[from:to] {
			lower, upper = min(lower, word), max(upper, word)
		}
		if !v.Field.Floating() || upper != NaN {
			return Range{Lower: Value{Word: lower}, Upper: Value{Word: upper}, HasValues: true}
		}
	}
	words := v.Field.InWords()
	for i := from; i < to; i++ {
		switch {
		case v.Valid[i] == 0:
		case words && v.Words[i] == NaN && v.Field.Floating():
			r.HasNaNs = true
		case !r.HasValues:
			r.Lower, r.Upper, r.HasValues = v.At(i), v.At(i), true
		case words:
			r.Lower.Word, r.Upper.Word = min(r.Lower.Word, v.Words[i]), max(r.Upper.Word, v.Words[i])
		case bytes.Compare(v.Bytes(i), r.Upper.Bytes) > 0:
			r.Upper.Bytes = v.Bytes(i)
		case bytes.Compare(v.Bytes(i), r.Lower.Bytes) < 0:
			r.Lower.Bytes = v.Bytes(i)
		}
	}
	return r
}

// AppendKey appends an encoding of entry i that no other value shares.
func (v *Vector) AppendKey(dst []byte, i int) []byte {
	if !v.Field.Nested() || v.Valid[i] == 0 {
		return v.Field.AppendKey(dst, v.At(i))
	}
	from, to := i, i+1
	if v.Field.Kind != Struct {
		from, to = int(v.Offsets[i]), int(v.Offsets[i+1])
	}
	for e := from; e < to; e++ {
		dst = AppendRowKey(append(dst, 1), v.Children, e)
	}
	return append(dst, 2)
}

// AppendRowKey joins the keys of one row of several columns.
func AppendRowKey(dst []byte, columns []*Vector, row int) []byte {
	for _, c := range columns {
		dst = c.AppendKey(dst, row)
	}
	return dst
}

// HasNull reports whether any of the columns is null in a row.
func HasNull(columns []*Vector, row int) bool {
	return slices.ContainsFunc(columns, func(v *Vector) bool { return v.Valid[row] == 0 })
}
