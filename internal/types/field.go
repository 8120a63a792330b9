// Package types is the one place that knows what each Iceberg type is: how it
// is parsed, printed, compared, bounded, partitioned and held in a column.
//
// Every primitive is held in one of two layouts, an int64 word or a byte
// string, encoded so that the layout's natural order is Iceberg's order for the
// type. Code elsewhere therefore copies, compares and hashes values without
// asking what they are.
//
// Fields are immutable once shared. A Vector has one writer or many readers.
package types

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// Limits on what a table or a record may hold.
const (
	MaxColumns = 2000
	MaxDepth   = 32
)

// A Field is a named, typed node of a schema. A schema is an unnamed struct.
type Field struct {
	ID       int
	Name     string
	Kind     Kind
	Required bool
	// Draft marks a column that no commit has yet fixed: its ID, and its type
	// if that was inferred, may still change.
	Draft bool

	Precision, Scale int // of a decimal
	Size             int // of a fixed or a UUID

	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []*Field

	// The defaults are nil when there are none, or when they are null.
	InitialDefault, WriteDefault *Value

	origin iceberg.NestedField // what a stored field says beyond the above
}

// NewSchema returns a schema of the given columns.
func NewSchema(columns ...*Field) *Field {
	return &Field{Kind: Struct, Required: true, Children: columns}
}

// Nested reports whether f is a struct, a list or a map.
func (f *Field) Nested() bool { return f.Kind >= Struct }

// InWords reports whether f's values are held as words rather than bytes.
func (f *Field) InWords() bool {
	return f.Kind < String && (f.Kind != Decimal || f.Precision <= maxWordDigits)
}

// Floating reports whether f can hold NaN.
func (f *Field) Floating() bool { return f.Kind == Float || f.Kind == Double }

// Ordered reports whether f's values have an order, and so bounds.
func (f *Field) Ordered() bool { return !f.Nested() && !kinds[f.Kind].unordered }

// Child returns the child of that name, or nil.
func (f *Field) Child(name string) *Field {
	for _, c := range f.Children {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Lookup finds a column by name, or a field within structs by its dotted path.
func (f *Field) Lookup(path string) *Field {
	if c := f.Child(path); c != nil {
		return c
	}
	for _, c := range f.Children {
		if rest, ok := strings.CutPrefix(path, c.Name+"."); ok && c.Kind == Struct {
			if found := c.Lookup(rest); found != nil {
				return found
			}
		}
	}
	return nil
}

// All yields every field below f with its dotted path, parents first.
func (f *Field) All() iter.Seq2[string, *Field] {
	return func(yield func(string, *Field) bool) { f.walk("", yield) }
}

func (f *Field) walk(prefix string, yield func(string, *Field) bool) bool {
	for _, c := range f.Children {
		if !yield(prefix+c.Name, c) || c.Nested() && !c.walk(prefix+c.Name+".", yield) {
			return false
		}
	}
	return true
}

// ByID returns the field with that ID and its path, or nil.
func (f *Field) ByID(id int) (*Field, string) {
	for path, c := range f.All() {
		if c.ID == id {
			return c, path
		}
	}
	return nil, ""
}

// Column is Lookup with an error that lists the columns there are.
func (f *Field) Column(path string) (*Field, error) {
	if c := f.Lookup(path); c != nil {
		return c, nil
	}
	names := make([]string, len(f.Children))
	for i, c := range f.Children {
		names[i] = c.Name
	}
	return nil, fmt.Errorf("there is no column %q; the columns are %s", path, strings.Join(names, ", "))
}

// Project returns a schema of only the given fields and the structs around
// them, in the order in which the IDs first reach each column.
func (f *Field) Project(ids ...int) *Field {
	out := f.With(nil)
	for _, id := range ids {
		for _, c := range f.Children {
			if out.Child(c.Name) != nil {
				continue
			}
			if inner, _ := c.ByID(id); c.ID != id && inner == nil {
				continue
			}
			if c.Kind == Struct && !slices.Contains(ids, c.ID) {
				c = c.Project(ids...)
			}
			out.Children = append(out.Children, c)
		}
	}
	return out
}

// LastID returns the greatest ID in f.
func (f *Field) LastID() int {
	last := f.ID
	for _, c := range f.Children {
		last = max(last, c.LastID())
	}
	return last
}

// LeafIDs returns the IDs that Project needs to give f again.
func (f *Field) LeafIDs() (ids []int) {
	for _, c := range f.Children {
		if c.Kind == Struct {
			ids = append(ids, c.LeafIDs()...)
		} else {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// IDs returns the fields' IDs.
func IDs(fields []*Field) []int {
	ids := make([]int, len(fields))
	for i, f := range fields {
		ids[i] = f.ID
	}
	return ids
}

// With returns a copy of f that has the given children.
func (f *Field) With(children []*Field) *Field {
	out := *f
	out.Children = children
	return &out
}

// Plus returns a copy of f with more children.
func (f *Field) Plus(children ...*Field) *Field {
	return f.With(slices.Concat(f.Children, children))
}

// Clone returns a deep copy of f, which the caller may change.
func (f *Field) Clone() *Field {
	out := f.With(make([]*Field, len(f.Children)))
	for i, c := range f.Children {
		out.Children[i] = c.Clone()
	}
	return out
}

// Renumbered returns a copy of f whose fields have the IDs 1, 2, 3 and so on.
func (f *Field) Renumbered() *Field {
	out, id := f.Clone(), 0
	for _, c := range out.All() {
		id++
		c.ID = id
	}
	return out
}

// SameType reports whether f and g are the same primitive, or the same kind of
// container.
func (f *Field) SameType(g *Field) bool {
	return f.Kind == g.Kind && f.Precision == g.Precision && f.Scale == g.Scale && f.Size == g.Size
}

// Holds reports whether every value of g's type is, unchanged, one of f's.
func (f *Field) Holds(g *Field) bool {
	return f.SameType(g) || f.Kind == Long && g.Kind == Int || f.Kind == Double && g.Kind == Float ||
		f.Kind == Decimal && g.Kind == Decimal && f.Scale == g.Scale && f.Precision > g.Precision
}

// Equal reports whether f and g agree in IDs, names and types throughout.
func (f *Field) Equal(g *Field) bool {
	return f.ID == g.ID && f.Name == g.Name && f.SameType(g) && slices.EqualFunc(f.Children, g.Children, (*Field).Equal)
}

// TypeName spells f's type as ParseType reads it.
func (f *Field) TypeName() string {
	switch f.Kind {
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)", f.Precision, f.Scale)
	case Fixed:
		return fmt.Sprintf("fixed[%d]", f.Size)
	case Struct, List, Map:
		parts := make([]string, len(f.Children))
		for i, c := range f.Children {
			if parts[i] = c.TypeName(); f.Kind == Struct {
				parts[i] = c.Name + ":" + parts[i]
			}
		}
		return kinds[f.Kind].name + "<" + strings.Join(parts, ",") + ">"
	}
	return kinds[f.Kind].name
}

// Lineage returns the columns that say which record each row came from: the
// topic or file, the topic's partition, and the offset or line.
func Lineage() []*Field {
	return []*Field{{Name: "_source", Kind: String}, {Name: "_source_partition", Kind: Int}, {Name: "_source_offset", Kind: Long}}
}

// LineageColumns returns a schema's lineage columns, or nil unless it has them all.
func (f *Field) LineageColumns() (columns []*Field) {
	for _, want := range Lineage() {
		c := f.Child(want.Name)
		if c == nil || !c.Holds(want) {
			return nil
		}
		columns = append(columns, c)
	}
	return columns
}
