package bind

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nilas-io/nilas/internal/types"
)

// A Getter sets a zero Go value, which is addressable, to entry i of a vector.
// A null leaves it zero.
type Getter func(v *types.Vector, i int, to reflect.Value) error

// NewGetter returns the Getter for vectors of f and values of t.
func NewGetter(f *types.Field, t reflect.Type) (Getter, error) {
	get, err := newGetter(f, t)
	return func(v *types.Vector, i int, to reflect.Value) error {
		if v.Valid[i] == 0 {
			return nil
		}
		return get(v, i, to)
	}, err
}

func newGetter(f *types.Field, t reflect.Type) (Getter, error) {
	switch {
	case t.Kind() == reflect.Pointer:
		get, err := newGetter(f, t.Elem())
		return func(v *types.Vector, i int, to reflect.Value) error {
			to.Set(reflect.New(t.Elem()))
			return get(v, i, to.Elem())
		}, err
	case f.Kind == types.Struct && t.Kind() == reflect.Struct:
		return structGetter(f, t)
	case f.Kind == types.List && t.Kind() == reflect.Slice:
		get, err := NewGetter(f.Children[0], t.Elem())
		return func(v *types.Vector, i int, to reflect.Value) (err error) {
			from, n := int(v.Offsets[i]), int(v.Offsets[i+1]-v.Offsets[i])
			to.Set(reflect.MakeSlice(t, n, n))
			for e := 0; e < n && err == nil; e++ {
				err = get(v.Children[0], from+e, to.Index(e))
			}
			return err
		}, err
	case f.Kind == types.Map && t.Kind() == reflect.Map:
		return mapGetter(f, t)
	case f.Nested():
		return nil, mismatch(f, t)
	}
	return primitiveGetter(f, t)
}

func structGetter(f *types.Field, t reflect.Type) (Getter, error) {
	type step struct {
		column int
		index  []int
		get    Getter
	}
	var steps []step
	for _, m := range membersOf(t) {
		c := m.column(f)
		if c == nil {
			return nil, fmt.Errorf("field %s of %s: %s has no field %s", m.Name, t, f.Name, m.name)
		}
		get, err := newGetter(c, m.Type)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step{slices.Index(f.Children, c), m.Index, get})
	}
	return func(v *types.Vector, i int, to reflect.Value) error {
		for _, s := range steps {
			if column := v.Children[s.column]; column.Valid[i] != 0 {
				if err := s.get(column, i, to.FieldByIndex(s.index)); err != nil {
					return err
				}
			}
		}
		return nil
	}, nil
}

func mapGetter(f *types.Field, t reflect.Type) (Getter, error) {
	getKey, keyErr := NewGetter(f.Children[0], t.Key())
	getValue, err := NewGetter(f.Children[1], t.Elem())
	return func(v *types.Vector, i int, to reflect.Value) error {
		to.Set(reflect.MakeMap(t))
		for e := int(v.Offsets[i]); e < int(v.Offsets[i+1]); e++ {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			if err := cmp.Or(getKey(v.Children[0], e, key), getValue(v.Children[1], e, value)); err != nil {
				return err
			}
			to.SetMapIndex(key, value)
		}
		return nil
	}, cmp.Or(keyErr, err)
}

func primitiveGetter(f *types.Field, t reflect.Type) (Getter, error) {
	overflow := func(n int64) error { return fmt.Errorf("column %s: %d does not fit Go's %s", f.Name, n, t) }
	how := pair(f, t, unmarshaler)
	switch {
	case f.Kind == types.Decimal && t.Kind() == reflect.Float64:
		return func(v *types.Vector, i int, to reflect.Value) error {
			var scratch [48]byte
			x, err := strconv.ParseFloat(string(v.AppendText(scratch[:0], i)), 64)
			to.SetFloat(x)
			return err
		}, nil
	case how == unpaired || how == asFloat && t.Kind() == reflect.Float32 && f.Kind == types.Double:
		return nil, mismatch(f, t)
	}
	return func(v *types.Vector, i int, to reflect.Value) error {
		switch how {
		case asBool:
			to.SetBool(v.Words[i] != 0)
		case asSigned:
			if to.SetInt(v.Words[i]); to.Int() != v.Words[i] {
				return overflow(v.Words[i])
			}
		case asUnsigned:
			if to.SetUint(uint64(v.Words[i])); v.Words[i] < 0 || to.Uint() != uint64(v.Words[i]) {
				return overflow(v.Words[i])
			}
		case asFloat:
			to.SetFloat(types.WordFloat(v.Words[i]))
		case asTime:
			*(*time.Time)(to.Addr().UnsafePointer()) = v.TimeAt(i)
		case asDuration:
			to.SetInt(v.Words[i] * int64(time.Microsecond))
		case asBytes:
			if t.Kind() == reflect.Array {
				copy(to.Bytes(), v.Bytes(i))
			} else {
				to.SetBytes(append([]byte{}, v.Bytes(i)...))
			}
		case asString:
			if f.Kind == types.String {
				to.SetString(string(v.Bytes(i)))
			} else {
				to.SetString(string(v.AppendText(nil, i)))
			}
		default:
			return to.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(v.AppendText(nil, i))
		}
		return nil
	}, nil
}
