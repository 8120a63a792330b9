package bind

import (
	"cmp"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/nilas-io/nilas/internal/types"
)

// A Putter appends a Go value to a vector. A nil pointer, slice or map is null.
type Putter func(v *types.Vector, from reflect.Value) error

// NewPutter returns the Putter for values of t and vectors of the field that FieldOf gave it.
func NewPutter(f *types.Field, t reflect.Type) (Putter, error) {
	put, err := newPutter(f, t)
	if k := t.Kind(); k != reflect.Pointer && k != reflect.Slice && k != reflect.Map {
		return put, err
	}
	return func(v *types.Vector, from reflect.Value) error {
		if from.IsNil() {
			v.AppendNulls(1)
			return nil
		}
		return put(v, from)
	}, err
}

func newPutter(f *types.Field, t reflect.Type) (Putter, error) {
	switch {
	case t.Kind() == reflect.Pointer:
		put, err := NewPutter(f, t.Elem())
		return func(v *types.Vector, from reflect.Value) error { return put(v, from.Elem()) }, err
	case f.Kind == types.Struct:
		return structPutter(f, t)
	case f.Kind == types.List:
		put, err := NewPutter(f.Children[0], t.Elem())
		return func(v *types.Vector, from reflect.Value) (err error) {
			for e := 0; e < from.Len() && err == nil; e++ {
				err = put(v.Children[0], from.Index(e))
			}
			v.EndNested()
			return err
		}, err
	case f.Kind == types.Map:
		putKey, keyErr := NewPutter(f.Children[0], t.Key())
		putValue, err := NewPutter(f.Children[1], t.Elem())
		return func(v *types.Vector, from reflect.Value) (err error) {
			for entries := from.MapRange(); err == nil && entries.Next(); {
				err = cmp.Or(putKey(v.Children[0], entries.Key()), putValue(v.Children[1], entries.Value()))
			}
			v.EndNested()
			return err
		}, cmp.Or(keyErr, err)
	}
	how := pair(f, t, marshaler)
	if how == unpaired {
		return nil, mismatch(f, t)
	}
	return func(v *types.Vector, from reflect.Value) error { return putPrimitive(v, from, how) }, nil
}

func structPutter(f *types.Field, t reflect.Type) (_ Putter, err error) {
	members, puts := membersOf(t), make([]Putter, len(f.Children))
	for i, m := range members {
		if puts[i], err = NewPutter(f.Children[i], m.Type); err != nil {
			return nil, err
		}
	}
	return func(v *types.Vector, from reflect.Value) error {
		for i, put := range puts {
			if err := put(v.Children[i], from.FieldByIndex(members[i].Index)); err != nil {
				return err
			}
		}
		v.EndNested()
		return nil
	}, nil
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	return own
}

func putPrimitive(v *types.Vector, from reflect.Value, how pairing) error {
	f := v.Field
	misfit := func() error {
		return &types.RowError{Field: f.Name, Err: fmt.Errorf("%v does not fit type %s", from, f.TypeName())}
	}
	switch how {
	case asBool:
		v.AppendBool(from.Bool())
	case asSigned:
		return v.AppendInteger(from.Int())
	case asUnsigned:
		if from.Uint() > math.MaxInt64 {
			return misfit()
		}
		return v.AppendInteger(int64(from.Uint()))
	case asFloat:
		x := from.Float()
		if f.Kind == types.Float {
			if x = float64(float32(x)); math.IsInf(x, 0) && !math.IsInf(from.Float(), 0) {
				return misfit()
			}
		}
		v.AppendWord(types.FloatWord(x))
	case asTime:
		t := *(*time.Time)(addressable(from).Addr().UnsafePointer())
		if f.Kind.PerSecond() == 1e6 { // every reading of the clock has nanoseconds
			t = t.Truncate(time.Microsecond)
		}
		return v.AppendTime(t)
	case asDuration:
		return v.AppendDuration(time.Duration(from.Int()))
	case asBytes:
		b := addressable(from).Bytes()
		if f.Kind == types.String {
			return v.AppendString(string(b))
		} else if f.Size > 0 && len(b) != f.Size {
			return misfit()
		}
		v.AppendBytes(b)
	case asString:
		return v.AppendString(from.String())
	default:
		text, err := addressable(from).Addr().Interface().(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return &types.RowError{Field: f.Name, Err: err}
		}
		return v.AppendString(string(text))
	}
	return nil
}

// Value returns a Go value as one of a primitive field.
func Value(f *types.Field, x any) (types.Value, error) {
	if x == nil {
		return types.Null, nil
	}
	put, err := NewPutter(f, reflect.TypeOf(x))
	v := types.NewVector(f)
	if err == nil {
		err = put(v, reflect.ValueOf(x))
	}
	if err != nil {
		return types.Null, err
	}
	return v.At(0), nil
}
