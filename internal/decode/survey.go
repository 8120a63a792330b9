package decode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
)

// A Survey gathers what records hold beyond a schema. Each new field gets the
// narrowest type that holds all its values exactly, whatever their order.
type Survey struct {
	// Schema is what is settled. Declared gives types to new fields, by path.
	Schema   *types.Field
	Declared map[string]*types.Field
	// Timed are the fields that must be timestamps if they can, even at the
	// price of nanosecond types, which Spark does not read.
	Timed []string

	root   shape
	fields int
	json   *jx.Decoder
}

// A shape is what has been seen at one place in the records.
type shape struct {
	seen     sighting
	names    []string // of an object's fields, as they came
	fields   map[string]*shape
	elements *shape // of arrays, and the values of maps

	// Of an object's field: where it is, and its type if that is settled or declared.
	path    string
	settled *types.Field
}

type sighting uint16

const (
	sawBoolean sighting = 1 << iota
	sawLong
	sawBigInteger
	sawHugeInteger
	sawFraction
	sawDate
	sawTimestamp
	sawTimestampTz
	sawNanos
	sawDistant // a timestamp that nanoseconds cannot reach
	sawText
	sawObject
	sawArray
)

// Fork returns an empty survey under the same rules, for another goroutine.
func (s *Survey) Fork() *Survey {
	return &Survey{Schema: s.Schema, Declared: s.Declared, Timed: s.Timed}
}

// IsEmpty reports whether no record with a value has been seen.
func (s *Survey) IsEmpty() bool { return s.root.seen == 0 }

// Observe takes in a chunk's records. Its error is a *types.RowError.
func (s *Survey) Observe(chunk *source.Chunk) error {
	if s.json == nil {
		s.json = new(jx.Decoder)
	}
	for i, r := range chunk.Records {
		if r.Value == nil {
			continue
		}
		if err := readRecord(s.json, r.Value, func() error { return s.observe(&s.root, s.Schema, "", 0) }); err != nil {
			return rowError(i, err)
		}
	}
	return nil
}

// opens reports whether a JSON value is the container that a field is read from.
func opens(kind jx.Type, f *types.Field) bool {
	if f.Kind == types.List {
		return kind == jx.Array
	}
	return kind == jx.Object && f.Nested()
}

// observe takes in the next value. settled is the place's type, if it has one.
func (s *Survey) observe(at *shape, settled *types.Field, path string, depth int) error {
	kind := s.json.Next()
	if settled != nil && !opens(kind, settled) {
		return s.json.Skip() // decoding judges it
	}
	if depth > types.MaxDepth {
		return &types.RowError{Field: path, Err: errTooDeep}
	}
	var err error
	switch kind {
	case jx.Object, jx.Array:
		err = s.observeNested(at, kind, settled, path, depth)
	case jx.String:
		var text []byte
		text, err = s.json.StrBytes()
		at.seen |= sightText(text)
	case jx.Number:
		var text []byte
		if text, err = s.json.Raw(); err == nil {
			at.seen |= sightNumber(text)
		}
	case jx.Bool:
		at.seen |= sawBoolean
		fallthrough
	default:
		err = s.json.Skip()
	}
	return cmp.Or(err, at.conflict(path))
}

func (s *Survey) observeNested(at *shape, kind jx.Type, settled *types.Field, path string, depth int) error {
	var inner *types.Field
	if settled != nil && settled.Kind != types.Struct {
		inner = settled.Children[len(settled.Children)-1]
	}
	if kind == jx.Array {
		at.seen |= sawArray
		path = join(path, "element")
		return unwrap(s.json.Arr(func(*jx.Decoder) error {
			return s.observe(at.element(), cmp.Or(inner, s.Declared[path]), path, depth+1)
		}))
	}
	at.seen |= sawObject
	return unwrap(s.json.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		if inner != nil {
			return s.observe(at.element(), inner, join(path, "value"), depth+1)
		}
		field := at.fields[string(name)]
		if field == nil {
			if field = at.field(string(name)); !utf8.Valid(name) {
				return &types.RowError{Field: types.Excerpt(name), Err: errors.New("its name is not UTF-8")}
			}
			field.path = join(path, string(name))
			if field.settled = s.Declared[field.path]; settled != nil {
				field.settled = cmp.Or(settled.Child(string(name)), field.settled)
			}
			if s.fields++; s.fields > 4*types.MaxColumns {
				return &types.RowError{Field: field.path, Err: types.ErrTooManyColumns}
			}
		}
		return s.observe(field, field.settled, field.path, depth+1)
	}))
}

// unwrap keeps jx from burying a fault under a note for each level.
func unwrap(err error) error {
	if fault, ok := errors.AsType[*types.RowError](err); ok {
		return fault
	}
	return err
}

func sightText(text []byte) sighting {
	stamp, ok := types.ParseStamp(text)
	switch {
	case !ok:
		return sawText
	case !stamp.HasTime:
		return sawDate
	}
	seen := sawTimestamp
	if stamp.IsZoned {
		seen = sawTimestampTz
	}
	if _, err := stamp.In(types.Timestamp); err != nil {
		seen |= sawNanos
	}
	if _, err := stamp.In(types.TimestampNs); err != nil {
		seen |= sawDistant
	}
	return seen
}

func sightNumber(text []byte) sighting {
	if !isWhole(text) {
		return sawFraction
	}
	if len(text) <= 18 {
		return sawLong
	}
	if _, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return sawLong
	}
	if len(bytes.TrimPrefix(text, []byte("-"))) <= types.MaxDigits {
		return sawBigInteger
	}
	return sawHugeInteger
}

func (at *shape) element() *shape {
	if at.elements == nil {
		at.elements = new(shape)
	}
	return at.elements
}

func (at *shape) field(name string) *shape {
	if at.fields[name] == nil {
		if at.fields == nil {
			at.fields = map[string]*shape{}
		}
		at.fields[name], at.names = new(shape), append(at.names, name)
	}
	return at.fields[name]
}

func (at *shape) conflict(path string) error {
	if at.seen&(sawObject|sawArray) == 0 || at.seen == sawObject || at.seen == sawArray {
		return nil
	}
	return &types.RowError{Field: path, Err: fmt.Errorf("it is an object or array in one record and something else in another; --type %s=string keeps each as JSON text", path)}
}

func (at *shape) typed() bool {
	return at.seen&^(sawObject|sawArray) != 0 || at.elements != nil && at.elements.typed() ||
		slices.ContainsFunc(at.names, func(name string) bool { return at.fields[name].typed() })
}

// Merge takes in a fork that saw later records. It reports whether they agree
// with the earlier ones; if not, observing them here says where.
func (s *Survey) Merge(fork *Survey) bool {
	if !s.root.agrees(&fork.root) {
		return false
	}
	s.fields += s.root.merge(&fork.root)
	return s.fields <= 4*types.MaxColumns
}

func (at *shape) agrees(other *shape) bool {
	for name, theirs := range other.fields {
		if ours := at.fields[name]; ours != nil && !ours.agrees(theirs) {
			return false
		}
	}
	return (&shape{seen: at.seen | other.seen}).conflict("") == nil && (at.elements == nil || other.elements == nil || at.elements.agrees(other.elements))
}

func (at *shape) merge(other *shape) (added int) {
	at.seen, at.path, at.settled = at.seen|other.seen, other.path, other.settled
	for _, name := range other.names {
		if at.fields[name] == nil {
			added++
		}
		added += at.field(name).merge(other.fields[name])
	}
	if other.elements != nil {
		added += at.element().merge(other.elements)
	}
	return added
}

// Result returns the schema with the new fields, and with extra ones after them.
// Those whose types were inferred are drafts. A declared column is there even if
// no record has had it.
func (s *Survey) Result(extra ...*types.Field) (*types.Field, error) {
	seen := s.typeOf(&s.root, s.Schema, "")
	for _, path := range s.Unseen() {
		seen.Children = append(seen.Children, named(s.Declared[path], path))
	}
	for _, f := range extra {
		seen.Children = append(slices.DeleteFunc(seen.Children, func(c *types.Field) bool { return c.Name == f.Name }), f)
	}
	lastID := s.Schema.LastID()
	schema, err := types.Evolve(s.Schema, seen, &lastID)
	if err != nil {
		return nil, err
	}
	for path, f := range schema.All() {
		if declared := s.Declared[path]; f.Draft && declared != nil {
			settle(f, declared)
		} else if f.Draft && slices.ContainsFunc(extra, func(e *types.Field) bool { return e.Name == path }) {
			f.Draft = false
		}
	}
	return schema, nil
}

func settle(f, declared *types.Field) {
	f.Draft = false
	for _, c := range declared.Children {
		settle(f.Child(c.Name), c)
	}
}

// Unseen returns the declared columns that neither the schema nor any record has.
func (s *Survey) Unseen() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Declared)), func(path string) bool {
		return s.Schema.Child(path) != nil || s.root.fields[path] != nil || strings.Contains(path, ".")
	})
}

func named(f *types.Field, name string) *types.Field {
	f = f.Plus()
	f.Name = name
	return f
}

// typeOf returns the type of a place, or nil if nothing has shown it.
func (s *Survey) typeOf(at *shape, settled *types.Field, path string) *types.Field {
	switch {
	case settled != nil && settled.Kind == types.Struct || settled == nil && at.seen == sawObject:
		f := cmp.Or(settled, &types.Field{Kind: types.Struct}).Plus()
		for _, name := range at.names {
			field := at.fields[name]
			if child := s.typeOf(field, field.settled, field.path); child != nil && f.Child(name) == nil {
				f.Children = append(f.Children, named(child, name))
			} else if child != nil {
				f.Children[slices.Index(f.Children, f.Child(name))] = named(child, name)
			}
		}
		if len(f.Children) == 0 && path != "" {
			return nil
		}
		return f
	case settled != nil && at.elements != nil:
		f, last := settled.Plus(), len(settled.Children)-1
		f.Children[last] = s.typeOf(at.elements, f.Children[last], join(path, f.Children[last].Name))
		return f
	case settled != nil:
		return settled
	case at.seen == sawArray:
		path = join(path, "element")
		if element := s.typeOf(at.element(), s.Declared[path], path); element != nil {
			return types.ListOf(element.Plus())
		}
		return nil
	}
	return at.seen.primitive(slices.Contains(s.Timed, path))
}

func (seen sighting) primitive(timed bool) *types.Field {
	only := func(allowed sighting) bool { return seen&^allowed == 0 }
	switch {
	case seen == 0:
		return nil
	case only(sawBoolean):
		return types.Primitive(types.Boolean)
	case only(sawLong):
		return types.Primitive(types.Long)
	case only(sawLong | sawBigInteger):
		return &types.Field{Kind: types.Decimal, Precision: types.MaxDigits}
	case only(sawLong | sawBigInteger | sawFraction):
		return types.Primitive(types.Double)
	case only(sawDate):
		return types.Primitive(types.Date)
	case only(sawTimestamp | sawDistant):
		return types.Primitive(types.Timestamp)
	case only(sawTimestampTz | sawDistant):
		return types.Primitive(types.TimestampTz)
	case timed && only(sawTimestamp|sawNanos):
		return types.Primitive(types.TimestampNs)
	case timed && only(sawTimestampTz|sawNanos):
		return types.Primitive(types.TimestampTzNs)
	}
	return types.Primitive(types.String)
}
