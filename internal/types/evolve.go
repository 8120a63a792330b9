package types

import (
	"fmt"
	"strings"
)

// Evolve returns schema with the fields that only other has, matched by name,
// added as optional drafts. Their IDs follow *lastID, which it advances, level
// by level as catalogs number a new table. It returns schema itself if nothing
// is new.
func Evolve(schema, other *Field, lastID *int) (*Field, error) {
	out, err := evolve(schema, other, "", lastID)
	if err != nil || out == schema {
		return out, err
	}
	paths := map[string]bool{}
	for path := range out.All() {
		if paths[path] {
			return nil, fmt.Errorf("two columns would be called %q", path)
		}
		paths[path] = true
	}
	if len(paths) > MaxColumns {
		return nil, ErrTooManyColumns
	}
	return out, nil
}

// ErrTooManyColumns reports a schema past MaxColumns.
var ErrTooManyColumns = fmt.Errorf("the table would have more than %d columns; if an object's names are data, give it a type such as map<string,string>", MaxColumns)

func evolve(f, other *Field, path string, lastID *int) (*Field, error) {
	if !f.Holds(other) {
		return nil, fmt.Errorf("column %s is a %s in the table and a %s in the input", strings.TrimSuffix(path, "."), f.TypeName(), other.TypeName())
	}
	out := f
	for i, c := range f.Children {
		theirs := other.Child(c.Name)
		if f.Kind != Struct {
			theirs = other.Children[i]
		}
		if theirs == nil {
			continue
		}
		grown, err := evolve(c, theirs, path+c.Name+".", lastID)
		if err != nil {
			return nil, err
		}
		if grown != c {
			out = out.Plus()
			out.Children[i] = grown
		}
	}
	if f.Kind != Struct {
		return out, nil
	}
	for _, c := range other.Children {
		if f.Child(c.Name) != nil {
			continue
		}
		if err := out.checkName(c.Name, path); err != nil {
			return nil, err
		}
		out = out.Plus(c.Clone())
	}
	return out, number(out, len(f.Children), path, lastID)
}

// checkName refuses names that most engines could not tell apart.
func (f *Field) checkName(name, path string) error {
	if name == "" {
		return fmt.Errorf("field %q has an empty name", path)
	}
	for _, c := range f.Children {
		if strings.EqualFold(c.Name, name) {
			return fmt.Errorf("fields %q and %q differ only in case, which most engines ignore", path+c.Name, path+name)
		}
	}
	return nil
}

// number makes drafts of parent's children from the given one on.
func number(parent *Field, from int, path string, lastID *int) error {
	for i, c := range parent.Children[from:] {
		if err := parent.With(parent.Children[:from+i]).checkName(c.Name, path); err != nil {
			return err
		}
		*lastID++
		c.ID, c.Draft, c.Required = *lastID, true, parent.Kind == Map && i == 0
	}
	for _, c := range parent.Children[from:] {
		if err := number(c, 0, path+c.Name+".", lastID); err != nil {
			return err
		}
	}
	return nil
}

// Drafts returns the part of f that leads to draft fields, or nil if it has none.
func (f *Field) Drafts() *Field {
	if f.Draft {
		return f
	}
	var kept []*Field
	found := false
	for _, c := range f.Children {
		if d := c.Drafts(); d != nil {
			kept, found = append(kept, d), true
		} else if f.Kind != Struct {
			kept = append(kept, c)
		}
	}
	if !found {
		return nil
	}
	return f.With(kept)
}

// Relabel returns f with each draft field under the ID that its namesake has in
// schema, which Evolve has given f's drafts. changed reports whether any differs.
func (f *Field) Relabel(schema *Field) (out *Field, changed bool) {
	out = f.Clone()
	for path, c := range out.All() {
		if !c.Draft {
			continue
		}
		for other, settled := range schema.All() {
			if other == path {
				c.ID, changed = settled.ID, changed || c.ID != settled.ID
				break
			}
		}
	}
	return out, changed
}
