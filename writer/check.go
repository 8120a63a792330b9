package writer

import (
	"errors"
	"slices"
	"sort"

	"github.com/nilas-io/nilas/internal/types"
)

var (
	errNullKey     = errors.New("it is in the key, and is null or missing")
	errNullVersion = errors.New("it is the ordering column, and is null or missing")
	errRequired    = errors.New("the table requires it, and it is null or missing")
)

// check returns the first row that lacks a value which its Op needs. schema is
// what the rows will be stored under.
func (d Definition) check(changes *types.Changes, schema *types.Field) error {
	c := checker{ops: changes.Ops}
	for _, name := range d.Key {
		c.require(changes.Rows.Lookup(name), name, types.Remove, errNullKey)
	}
	if d.OrderBy != "" {
		c.require(changes.Rows.Lookup(d.OrderBy), d.OrderBy, types.Delete, errNullVersion)
	}
	for row, op := range changes.Ops {
		if d.Append && op != types.Upsert {
			c.note(row, "", errors.New("it is a delete, and the table has no key"))
			break
		}
	}
	c.required(changes.Rows, schema, "", func(entry int) int { return entry })
	if c.first == nil {
		return nil
	}
	return c.first
}

type checker struct {
	ops   []types.Op
	first *types.RowError
}

func (c *checker) note(row int, field string, err error) {
	if c.first == nil || row < c.first.Row {
		c.first = &types.RowError{Row: row, Field: field, Err: err}
	}
}

// require wants a value in each row whose Op is at most the given one.
func (c *checker) require(v *types.Vector, name string, most types.Op, why error) {
	if v != nil && v.FirstNull() < 0 {
		return
	}
	for row, op := range c.ops {
		if op <= most && (v == nil || v.Valid[row] == 0) {
			c.note(row, name, why)
			return
		}
	}
}

// required checks the children of v, which is stored as f. rowOf says which row
// an entry of v is in.
func (c *checker) required(v *types.Vector, f *types.Field, path string, rowOf func(entry int) int) {
	childRow := rowOf
	if f.Kind != types.Struct {
		childRow = func(element int) int {
			return rowOf(sort.Search(v.Len(), func(i int) bool { return int(v.Offsets[i+1]) > element }))
		}
	}
	for i, field := range f.Children {
		if !field.Required && !field.Nested() {
			continue
		}
		var child *types.Vector
		if f.Kind == types.Struct {
			i = slices.IndexFunc(v.Children, func(c *types.Vector) bool { return c.Field.Name == field.Name })
		}
		entries := v.Len()
		if i >= 0 {
			child, entries = v.Children[i], v.Children[i].Len()
		}
		if field.Required && (child == nil && field.WriteDefault == nil || child != nil && child.FirstNull() >= 0) {
			for e := range entries {
				if (child == nil || child.Valid[e] == 0) && (f.Kind != types.Struct || v.Valid[e] != 0) && c.ops[childRow(e)] == types.Upsert {
					c.note(childRow(e), path+field.Name, errRequired)
					break
				}
			}
		}
		if child != nil && field.Nested() {
			c.required(child, field, path+field.Name+".", childRow)
		}
	}
}
