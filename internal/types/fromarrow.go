package types

import (
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// An Appender appends entry i of some source to the vector that it was made for.
type Appender func(i int) error

// ArrowAppender returns the Appender of an array, for a vector of the field that
// FromArrow gave its type.
func (v *Vector) ArrowAppender(a arrow.Array) Appender {
	present, mayBeNull := v.arrowValue(a), a.NullN() > 0 || a.DataType().ID() == arrow.NULL
	if !mayBeNull {
		return present
	}
	return func(i int) error {
		if a.DataType().ID() == arrow.NULL || a.IsNull(i) {
			v.AppendNulls(1)
			return nil
		}
		return present(i)
	}
}

func (v *Vector) arrowValue(a arrow.Array) Appender {
	switch a := a.(type) {
	case *array.Dictionary:
		entry := v.ArrowAppender(a.Dictionary())
		return func(i int) error { return entry(a.GetValueIndex(i)) }
	case array.ExtensionArray:
		return v.arrowValue(a.Storage())
	case *array.Struct:
		fields := make([]arrow.Array, a.NumField())
		for i := range fields {
			fields[i] = a.Field(i)
		}
		return v.arrowNested(func(i int) (int64, int64) { return int64(i), int64(i + 1) }, fields...)
	case *array.Map:
		return v.arrowNested(a.ValueOffsets, a.Keys(), a.Items())
	case array.ListLike:
		return v.arrowNested(a.ValueOffsets, a.ListValues())
	case *array.Decimal128:
		return func(i int) error {
			x := a.Value(i)
			if !x.FitsInPrecision(int32(v.Field.Precision)) {
				return v.fault(errRange)
			}
			v.Append(v.Field.decimalOfHalves(x.HighBits(), x.LowBits()))
			return nil
		}
	case *array.Timestamp:
		unit := a.DataType().(*arrow.TimestampType).Unit
		return func(i int) error { return v.AppendTime(a.Value(i).ToTime(unit)) }
	case *array.Time64:
		unit := a.DataType().(*arrow.Time64Type).Unit
		return func(i int) error { return v.AppendDuration(time.Duration(a.Value(i)) * unit.Multiplier()) }
	case interface{ Value(int) string }:
		return func(i int) error { return v.AppendString(a.Value(i)) }
	case interface{ Value(int) []byte }:
		return func(i int) error { v.AppendBytes(a.Value(i)); return nil }
	}
	return v.arrowNumber(a)
}

func (v *Vector) arrowNumber(a arrow.Array) Appender {
	switch a := a.(type) {
	case *array.Boolean:
		return func(i int) error { v.AppendBool(a.Value(i)); return nil }
	case *array.Float32:
		return func(i int) error { v.AppendWord(FloatWord(float64(a.Value(i)))); return nil }
	case *array.Float64:
		return func(i int) error { v.AppendWord(FloatWord(a.Value(i))); return nil }
	case *array.Int8:
		return integers(v, a.Values())
	case *array.Int16:
		return integers(v, a.Values())
	case *array.Int32:
		return integers(v, a.Values())
	case *array.Int64:
		return integers(v, a.Values())
	case *array.Uint8:
		return integers(v, a.Values())
	case *array.Uint16:
		return integers(v, a.Values())
	case *array.Uint32:
		return integers(v, a.Values())
	case *array.Date32:
		return integers(v, a.Values())
	}
	return nil // an array of nulls
}

func integers[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](v *Vector, values []T) Appender {
	return func(i int) error { return v.AppendInteger(int64(values[i])) }
}

func (v *Vector) arrowNested(span func(i int) (from, to int64), children ...arrow.Array) Appender {
	appenders := make([]Appender, len(children))
	for i, c := range children {
		appenders[i] = v.Children[i].ArrowAppender(c)
	}
	return func(i int) error {
		for from, to := span(i); from < to; from++ {
			for _, appendEntry := range appenders {
				if err := appendEntry(int(from)); err != nil {
					return err
				}
			}
		}
		v.EndNested()
		return nil
	}
}

func (v *Vector) fault(err error) error {
	return &RowError{Field: v.Field.Name, Err: fmt.Errorf("the value does not fit type %s: %w", v.Field.TypeName(), err)}
}

// AppendBool appends to a boolean vector.
func (v *Vector) AppendBool(b bool) {
	if v.AppendWord(0); b {
		v.Words[len(v.Words)-1] = 1
	}
}

// AppendInteger appends to an int, long or date vector, if n fits.
func (v *Vector) AppendInteger(n int64) error {
	if v.Field.Kind != Long && (n < math.MinInt32 || n > math.MaxInt32) {
		return v.fault(errRange)
	}
	v.AppendWord(n)
	return nil
}

// AppendString appends the value that a text spells.
func (v *Vector) AppendString(text string) error {
	if err := v.AppendParsed(unsafe.Slice(unsafe.StringData(text), len(text))); err != nil {
		return &RowError{Field: v.Field.Name, Err: err}
	}
	return nil
}

// AppendTime appends to a date or timestamp vector, if t fits it exactly. A date
// or a timestamp without a zone takes t's wall clock.
func (v *Vector) AppendTime(t time.Time) error {
	s := Stamp{Seconds: t.Unix(), Nanos: int64(t.Nanosecond())}
	if _, offset := t.Zone(); !v.Field.Kind.Zoned() {
		s.Seconds += int64(offset)
	}
	if v.Field.Kind == Date {
		if s.Seconds%secondsPerDay != 0 || s.Nanos != 0 {
			return v.fault(errRounding)
		}
		return v.AppendInteger(s.Seconds / secondsPerDay)
	}
	word, err := s.In(v.Field.Kind)
	if err != nil {
		return v.fault(err)
	}
	v.AppendWord(word)
	return nil
}

// AppendDuration appends a time of day.
func (v *Vector) AppendDuration(d time.Duration) error {
	if d%time.Microsecond != 0 {
		return v.fault(errRounding)
	} else if d < 0 || d >= 24*time.Hour {
		return v.fault(errRange)
	}
	v.AppendWord(d.Microseconds())
	return nil
}

// TimeAt returns entry i of a date or timestamp vector, in UTC.
func (v *Vector) TimeAt(i int) time.Time { return v.Field.timeOf(v.Words[i]) }

func (f *Field) timeOf(word int64) time.Time {
	if per := f.Kind.PerSecond(); per != 0 {
		return time.Unix(word/per, word%per*(1e9/per)).UTC()
	}
	return time.Unix(word*secondsPerDay, 0).UTC()
}
