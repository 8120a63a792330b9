package types

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

const (
	// MaxDigits is the greatest precision of an Iceberg decimal.
	MaxDigits     = 38
	maxWordDigits = 18
	// A wide decimal is big-endian two's complement with the sign bit flipped,
	// which sorts as bytes.
	wideSize = 16
)

var (
	errNotNumber   = errors.New("it is not a number")
	errRange       = errors.New("it is out of range")
	errRounding    = errors.New("it would have to be rounded")
	errLeadingZero = errors.New("its leading zeros would be lost")

	powersOfTen = func() (p [maxWordDigits + 1]int64) {
		p[0] = 1
		for i := 1; i < len(p); i++ {
			p[i] = p[i-1] * 10
		}
		return p
	}()
	wideBias = new(big.Int).Lsh(big.NewInt(1), 8*wideSize-1)
)

// shortNumber reads the usual spelling of a number: at most 18 digits, with no
// exponent and no needless zero in front.
func shortNumber(text []byte) (unscaled int64, scale int, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > maxWordDigits || text[0] == '0' && len(text) > 1 && text[1] != '.' {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			unscaled = unscaled*10 + int64(c-'0')
		case c == '.' && scale == 0 && i > 0 && i < len(text)-1:
			scale = len(text) - 1 - i
		default:
			return 0, 0, false
		}
	}
	if negative {
		unscaled = -unscaled
	}
	return unscaled, scale, true
}

// shortFloat is exact because both operands are, and division rounds once.
func shortFloat(text []byte) (float64, bool) {
	n, scale, ok := shortNumber(text)
	return float64(n) / float64(powersOfTen[scale]), ok && n != 0 && n < 1<<53 && n > -1<<53
}

// scaledNumber returns any spelling of a number times 10^scale, if that is a
// whole number of at most MaxDigits digits.
func scaledNumber(text []byte, scale int) (*big.Int, error) {
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(string(text[at+1:]), 10, 32)
		if err != nil {
			return nil, errNotNumber
		}
		text, scale = text[:at], scale+int(exponent)
	}
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits := append(bytes.Clone(whole), fraction...)
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return nil, errNotNumber
	}
	if len(whole) > 1 && whole[0] == '0' {
		return nil, errLeadingZero
	}
	digits = bytes.TrimLeft(digits, "0")
	significant := bytes.TrimRight(digits, "0")
	zeros := scale - len(fraction) + len(digits) - len(significant)
	switch {
	case len(significant) == 0:
		return new(big.Int), nil
	case zeros < 0:
		return nil, errRounding
	case len(significant)+zeros > MaxDigits:
		return nil, errRange
	}
	n, _ := new(big.Int).SetString(string(significant), 10)
	n.Mul(n, bigPowerOfTen(zeros))
	if negative {
		n.Neg(n)
	}
	return n, nil
}

func bigPowerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

func parseInteger(f *Field, text []byte) (int64, []byte, error) {
	n, scale, ok := shortNumber(text)
	if !ok || scale != 0 {
		var err error
		if n, err = longInteger(text); err != nil {
			return 0, nil, f.misfit(text, err.Error())
		}
	}
	if f.Kind == Int && (n < math.MinInt32 || n > math.MaxInt32) {
		return 0, nil, f.misfit(text, errRange.Error())
	}
	return n, nil, nil
}

func longInteger(text []byte) (int64, error) {
	if digits := bytes.TrimPrefix(text, []byte("-")); len(digits) > 0 && digits[0] > '0' {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n, nil
		}
	}
	n, err := scaledNumber(text, 0)
	if err != nil {
		return 0, err
	}
	if !n.IsInt64() {
		return 0, errRange
	}
	return n.Int64(), nil
}

func formatInteger(_ *Field, dst []byte, v Value) []byte { return strconv.AppendInt(dst, v.Word, 10) }

func parseDecimal(f *Field, text []byte) (int64, []byte, error) {
	if n, scale, ok := shortNumber(text); ok && scale <= f.Scale && f.Scale-scale <= maxWordDigits {
		zeros := f.Scale - scale
		if limit := powersOfTen[min(f.Precision, maxWordDigits)-zeros]; n < limit && n > -limit {
			if n *= powersOfTen[zeros]; f.InWords() {
				return n, nil, nil
			}
			return 0, f.DecimalOfWord(n).Bytes, nil
		}
	}
	n, err := scaledNumber(text, f.Scale)
	if err == nil && n.CmpAbs(bigPowerOfTen(f.Precision)) >= 0 {
		err = errRange
	}
	if err != nil {
		return 0, nil, f.misfit(text, err.Error())
	}
	v := f.decimalOfBig(n)
	return v.Word, v.Bytes, nil
}

func formatDecimal(f *Field, dst []byte, v Value) []byte {
	var scratch [MaxDigits + 2]byte
	var digits []byte
	if f.InWords() {
		digits = strconv.AppendInt(scratch[:0], v.Word, 10)
	} else {
		digits = f.unscaled(v).Append(nil, 10)
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := max(len(digits)-f.Scale, 0)
	if dst = append(dst, digits[:whole]...); whole == 0 {
		dst = append(dst, '0')
	}
	if f.Scale == 0 {
		return dst
	}
	dst = append(dst, '.')
	for range f.Scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits[whole:]...)
}

func (f *Field) unscaled(v Value) *big.Int {
	if f.InWords() {
		return big.NewInt(v.Word)
	}
	n := new(big.Int).SetBytes(v.Bytes)
	return n.Sub(n, wideBias)
}

func (f *Field) decimalOfBig(n *big.Int) Value {
	if f.InWords() {
		return Value{Word: n.Int64()}
	}
	return Value{Bytes: new(big.Int).Add(n, wideBias).FillBytes(make([]byte, wideSize))}
}

// DecimalOfWord returns the decimal with that unscaled value.
func (f *Field) DecimalOfWord(n int64) Value { return f.decimalOfHalves(n>>63, uint64(n)) }

func (f *Field) decimalOfHalves(hi int64, lo uint64) Value {
	if f.InWords() {
		return Value{Word: int64(lo)}
	}
	b := binary.BigEndian.AppendUint64(make([]byte, 0, wideSize), uint64(hi)^1<<63)
	return Value{Bytes: binary.BigEndian.AppendUint64(b, lo)}
}

func (f *Field) halves(v Value) (hi int64, lo uint64) {
	if f.InWords() {
		return v.Word >> 63, uint64(v.Word)
	}
	return int64(binary.BigEndian.Uint64(v.Bytes) ^ 1<<63), binary.BigEndian.Uint64(v.Bytes[8:])
}

func (f *Field) decimalOfBytes(b []byte) (Value, error) {
	if len(b) == 0 || len(b) > wideSize {
		return Value{}, fmt.Errorf("a decimal of %d bytes", len(b))
	}
	hi := int64(int8(b[0])) >> 7
	lo := uint64(hi)
	for _, c := range b {
		hi, lo = hi<<8|int64(lo>>56), lo<<8|uint64(c)
	}
	return f.decimalOfHalves(hi, lo), nil
}

// AppendTwosComplement appends a decimal's unscaled value, big-endian, in size
// bytes, or in as few as it needs if size is 0.
func (f *Field) AppendTwosComplement(dst []byte, v Value, size int) []byte {
	var b [wideSize]byte
	hi, lo := f.halves(v)
	binary.BigEndian.PutUint64(b[:], uint64(hi))
	binary.BigEndian.PutUint64(b[8:], lo)
	if size > 0 {
		return append(dst, b[wideSize-size:]...)
	}
	start := 0
	for start < wideSize-1 && int8(b[start]) == int8(b[start+1])>>7 {
		start++
	}
	return append(dst, b[start:]...)
}
