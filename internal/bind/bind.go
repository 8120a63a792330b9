// Package bind moves rows between vectors and a program's own structs.
//
// A struct's exported field stands for the column that its `nilas:"name"` tag
// gives, or else the one whose name differs from its own only in case and
// underscores. The tag "-" leaves a field out, and `nilas:"name,TYPE"` gives the
// type of a column that writing it adds.
package bind

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/types"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	marshaler    = reflect.TypeFor[encoding.TextMarshaler]()
	unmarshaler  = reflect.TypeFor[encoding.TextUnmarshaler]()
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)
)

// A member is a struct's field that stands for a column.
type member struct {
	reflect.StructField
	name, declared string
	tagged         bool
}

func membersOf(t reflect.Type) (members []member) {
	for _, f := range reflect.VisibleFields(t) {
		name, declared, _ := strings.Cut(f.Tag.Get("nilas"), ",")
		if !f.IsExported() || name == "-" || f.Anonymous && f.Type.Kind() == reflect.Struct || throughPointer(t, f.Index) {
			continue
		}
		m := member{f, name, declared, name != ""}
		if !m.tagged {
			m.name = strings.ToLower(wordStart.ReplaceAllString(f.Name, "${1}${3}_${2}${4}"))
		}
		members = append(members, m)
	}
	return members
}

func throughPointer(t reflect.Type, index []int) bool {
	for i := 1; i < len(index); i++ {
		if t.FieldByIndex(index[:i]).Type.Kind() == reflect.Pointer {
			return true
		}
	}
	return false
}

// column returns the child of f that m stands for, or nil.
func (m member) column(f *types.Field) *types.Field {
	if f == nil {
		return nil
	}
	if c := f.Child(m.name); c != nil || m.tagged {
		return c
	}
	for _, c := range f.Children {
		if strings.EqualFold(strings.ReplaceAll(c.Name, "_", ""), strings.ReplaceAll(m.Name, "_", "")) {
			return c
		}
	}
	return nil
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

func mismatch(f *types.Field, t reflect.Type) error {
	return fmt.Errorf("column %s is a %s, which does not go with Go's %s", f.Name, f.TypeName(), t)
}

// Columns returns the part of a table's schema that a struct reads.
func Columns(t reflect.Type, schema *types.Field) (*types.Field, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row must be a struct, not %s", t)
	}
	var ids []int
	for _, m := range membersOf(t) {
		c := m.column(schema)
		if c == nil {
			_, err := schema.Column(m.name)
			return nil, fmt.Errorf("field %s of %s: %w", m.Name, t, err)
		}
		ids = append(ids, c.ID)
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("%s has no exported fields", t)
	}
	return schema.Project(ids...), nil
}

// FieldOf returns the field that holds a Go type's values. like, which may be
// nil, is the column that they are for, and its types are kept.
func FieldOf(name string, t reflect.Type, like *types.Field) (*types.Field, error) {
	return fieldOf(name, t, like, 0)
}

func fieldOf(name string, t reflect.Type, like *types.Field, depth int) (f *types.Field, err error) {
	if depth > types.MaxDepth {
		return nil, fmt.Errorf("%s is nested more than %d deep", t, types.MaxDepth)
	}
	inner := func(name string, t reflect.Type) (c *types.Field) {
		if like != nil {
			c = like.Child(name)
		}
		if err == nil {
			c, err = fieldOf(name, t, c, depth+1)
		}
		return cmp.Or(c, new(types.Field))
	}
	switch kind, ok := primitiveOf(t); {
	case t.Kind() == reflect.Pointer:
		return fieldOf(name, t.Elem(), like, depth)
	case like != nil && !like.Nested():
		f = like.With(nil)
	case ok:
		if f = types.Primitive(kind); kind == types.Fixed {
			f.Size = t.Len()
		}
	case t.Kind() == reflect.Slice:
		f = types.ListOf(inner("element", t.Elem()))
	case t.Kind() == reflect.Map:
		f = types.MapOf(inner("key", t.Key()), inner("value", t.Elem()))
	case t.Kind() == reflect.Struct:
		f, err = structOf(t, like, depth)
	default:
		err = fmt.Errorf("column %s: no Iceberg type holds Go's %s", name, t)
	}
	if err != nil {
		return nil, err
	}
	f.Name = name
	return f, nil
}

func structOf(t reflect.Type, like *types.Field, depth int) (_ *types.Field, err error) {
	f := &types.Field{Kind: types.Struct}
	for _, m := range membersOf(t) {
		c := m.column(like)
		if c != nil {
			m.name = c.Name
		} else if m.declared != "" {
			c, err = types.ParseType(m.declared)
		}
		if err == nil {
			c, err = fieldOf(m.name, m.Type, c, depth+1)
		}
		if err != nil {
			return nil, fmt.Errorf("field %s of %s: %w", m.Name, t, err)
		}
		f.Children = append(f.Children, c)
	}
	if len(f.Children) == 0 {
		return nil, fmt.Errorf("%s has no exported fields", t)
	}
	return f, nil
}

func primitiveOf(t reflect.Type) (kind types.Kind, ok bool) {
	switch {
	case t == timeType:
		return types.TimestampTz, true
	case t == durationType:
		return types.Time, true
	case isBytes(t) && t.Kind() == reflect.Slice:
		return types.Binary, true
	case isBytes(t) && t.Name() == "UUID":
		return types.UUID, true
	case isBytes(t):
		return types.Fixed, true
	case t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(marshaler):
		return types.String, true
	}
	kind, ok = map[reflect.Kind]types.Kind{
		reflect.Bool: types.Boolean, reflect.Int8: types.Int, reflect.Int16: types.Int, reflect.Int32: types.Int, reflect.Uint8: types.Int, reflect.Uint16: types.Int,
		reflect.Int: types.Long, reflect.Int64: types.Long, reflect.Uint32: types.Long, reflect.Uint: types.Long, reflect.Uint64: types.Long,
		reflect.Float32: types.Float, reflect.Float64: types.Double, reflect.String: types.String,
	}[t.Kind()]
	return kind, ok
}

// A pairing is a way in which a Go type and a primitive column go together.
type pairing int

const (
	unpaired pairing = iota
	asBool
	asSigned
	asUnsigned
	asFloat
	asTime
	asDuration
	asBytes
	asString
	asText // through encoding.TextMarshaler, as decimal types do
)

func pair(f *types.Field, t reflect.Type, text reflect.Type) pairing {
	integer, zero := f.Kind == types.Int || f.Kind == types.Long, reflect.Zero(t)
	switch {
	case t == timeType && (f.Kind == types.Date || f.Kind.IsTimestamp()):
		return asTime
	case t == durationType && f.Kind == types.Time:
		return asDuration
	case t.Kind() == reflect.Bool && f.Kind == types.Boolean:
		return asBool
	case zero.CanInt() && integer:
		return asSigned
	case zero.CanUint() && integer:
		return asUnsigned
	case zero.CanFloat() && f.Floating():
		return asFloat
	case isBytes(t) && f.Kind >= types.String && (t.Kind() == reflect.Slice || t.Len() == f.Size):
		return asBytes
	case t.Kind() == reflect.String:
		return asString
	case reflect.PointerTo(t).Implements(text):
		return asText
	}
	return unpaired
}
