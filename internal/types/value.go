package types

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// A Value is one primitive. Its Field says whether Word or Bytes holds it; the
// other is zero.
type Value struct {
	Word  int64
	Bytes []byte
	Null  bool
}

// Null is the null of every type.
var Null = Value{Null: true}

// Compare orders two values of one type: nulls first, -0 before 0, NaN last.
func Compare(a, b Value) int {
	switch {
	case a.Null && b.Null:
		return 0
	case a.Null:
		return -1
	case b.Null:
		return 1
	case a.Word != b.Word:
		return cmp.Compare(a.Word, b.Word)
	}
	return bytes.Compare(a.Bytes, b.Bytes)
}

// Clone returns a value that shares no memory with v.
func (v Value) Clone() Value {
	v.Bytes = bytes.Clone(v.Bytes)
	return v
}

// NaN is the word of every NaN, and greater than that of any number.
const NaN int64 = 0x7ff8000000000000

// FloatWord returns the word that holds x.
func FloatWord(x float64) int64 {
	if math.IsNaN(x) {
		return NaN
	}
	return flipNegative(int64(math.Float64bits(x)))
}

// WordFloat is the inverse of FloatWord.
func WordFloat(word int64) float64 { return math.Float64frombits(uint64(flipNegative(word))) }

func flipNegative(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }

// AppendKey appends an encoding of v that no other value of f shares or starts
// with, so that a row's values can be joined into one key.
func (f *Field) AppendKey(dst []byte, v Value) []byte {
	switch {
	case v.Null:
		return append(dst, 0)
	case f.InWords():
		return binary.LittleEndian.AppendUint64(append(dst, 1), uint64(v.Word))
	}
	return append(binary.AppendUvarint(dst, uint64(len(v.Bytes))+1), v.Bytes...)
}

// AppendBinary appends v in Iceberg's single-value form, that of bounds.
func (f *Field) AppendBinary(dst []byte, v Value) []byte {
	word := uint64(v.Word)
	switch {
	case f.Kind == Decimal:
		return f.AppendTwosComplement(dst, v, 0)
	case !f.InWords():
		return append(dst, v.Bytes...)
	case f.Kind == Float:
		word = uint64(math.Float32bits(float32(WordFloat(v.Word))))
	case f.Kind == Double:
		word = math.Float64bits(WordFloat(v.Word))
	}
	return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+kinds[f.Kind].width]
}

// FromBinary is the inverse of AppendBinary. It also reads what was written
// before the column was widened.
func (f *Field) FromBinary(b []byte) (Value, error) {
	switch {
	case f.Kind == Decimal:
		return f.decimalOfBytes(b)
	case !f.InWords():
		return Value{Bytes: b}, nil
	case f.Kind == Boolean && len(b) == 1:
		return Value{Word: int64(min(b[0], 1))}, nil
	case f.Floating() && len(b) == 4:
		return Value{Word: FloatWord(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))}, nil
	case f.Floating() && len(b) == 8:
		return Value{Word: FloatWord(math.Float64frombits(binary.LittleEndian.Uint64(b)))}, nil
	case len(b) == 4 && f.Kind.IsTimestamp():
		return Value{Word: int64(int32(binary.LittleEndian.Uint32(b))) * secondsPerDay * f.Kind.PerSecond()}, nil
	case len(b) == 4:
		return Value{Word: int64(int32(binary.LittleEndian.Uint32(b)))}, nil
	case len(b) == 8:
		return Value{Word: int64(binary.LittleEndian.Uint64(b))}, nil
	}
	return Value{}, fmt.Errorf("a %s of %d bytes", f.TypeName(), len(b))
}

// A Range is what is known of a column's values in some set of rows. The zero
// Range describes no rows at all.
type Range struct {
	// Lower and Upper bound the values that are neither null nor NaN. A null
	// bound is an unknown one.
	Lower, Upper Value
	// Each of these is false only if there is certainly no such value.
	HasValues, HasNulls, HasNaNs bool
}

// AnyRange is the Range of rows about which nothing is known.
var AnyRange = Range{Lower: Null, Upper: Null, HasValues: true, HasNulls: true, HasNaNs: true}

// RangeOf returns the Range of one value of f.
func (f *Field) RangeOf(v Value) Range {
	switch {
	case v.Null:
		return Range{HasNulls: true}
	case f.Floating() && v.Word == NaN:
		return Range{HasNaNs: true}
	}
	return Range{Lower: v, Upper: v, HasValues: true}
}

// RangeOfBinary returns r with the bounds given in single-value form. One that
// is nil, unreadable or NaN says nothing.
func (f *Field) RangeOfBinary(r Range, lower, upper []byte) Range {
	bound := func(b []byte) Value {
		if b == nil || !f.Ordered() {
			return Null
		}
		v, err := f.FromBinary(b)
		if err != nil || f.Floating() && v.Word == NaN {
			return Null
		}
		return v
	}
	r.Lower, r.Upper = bound(lower), bound(upper)
	r.HasNaNs = r.HasNaNs && f.Floating()
	return r
}

// Union returns the Range of the rows of both r and s.
func (r Range) Union(s Range) Range {
	if s.HasValues {
		if !r.HasValues || Compare(s.Lower, r.Lower) < 0 {
			r.Lower = s.Lower
		}
		if !r.HasValues || s.Upper.Null || !r.Upper.Null && Compare(s.Upper, r.Upper) > 0 {
			r.Upper = s.Upper
		}
	}
	r.HasValues, r.HasNulls, r.HasNaNs = r.HasValues || s.HasValues, r.HasNulls || s.HasNulls, r.HasNaNs || s.HasNaNs
	return r
}

// Overlaps reports whether r and s may have a value, not null or NaN, in common.
func (r Range) Overlaps(s Range) bool {
	return r.HasValues && s.HasValues &&
		(r.Upper.Null || Compare(s.Lower, r.Upper) <= 0) && (s.Upper.Null || Compare(r.Lower, s.Upper) <= 0)
}

// Shorten widens r so that string and binary bounds have at most n characters
// or bytes. The result shares no memory with r.
func (f *Field) Shorten(r Range, n int) Range {
	if r.HasValues && (f.Kind == String || f.Kind == Binary) {
		r.Lower.Bytes = f.prefix(r.Lower.Bytes, n)
		if cut := f.prefix(r.Upper.Bytes, n); len(cut) < len(r.Upper.Bytes) {
			r.Upper = f.AfterPrefix(cut)
		}
	}
	r.Lower, r.Upper = r.Lower.Clone(), r.Upper.Clone()
	return r
}

func (f *Field) prefix(b []byte, n int) []byte {
	if f.Kind != String || len(b) <= n {
		return b[:min(n, len(b))]
	}
	end := 0
	for ; n > 0 && end < len(b); n-- {
		_, size := utf8.DecodeRune(b[end:])
		end += size
	}
	return b[:end]
}

// AfterPrefix returns a value greater than all that start with prefix, or null
// if there is none.
func (f *Field) AfterPrefix(prefix []byte) Value {
	for len(prefix) > 0 {
		last, size, limit := rune(prefix[len(prefix)-1]), 1, rune(0xff)
		if f.Kind == String {
			last, size = utf8.DecodeLastRune(prefix)
			limit = utf8.MaxRune
		}
		prefix = prefix[:len(prefix)-size]
		switch {
		case last == limit || last == utf8.RuneError && size == 1:
		case f.Kind != String:
			return Value{Bytes: append(bytes.Clone(prefix), byte(last+1))}
		case last == 0xd7ff: // surrogates follow
			return Value{Bytes: utf8.AppendRune(bytes.Clone(prefix), 0xe000)}
		default:
			return Value{Bytes: utf8.AppendRune(bytes.Clone(prefix), last+1)}
		}
	}
	return Null
}
