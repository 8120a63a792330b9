package mor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
)

// A Cursor reads chosen rows of one row group, moving only forward. It decodes
// no page that holds none of them.
type Cursor struct {
	reader  *Reader
	group   int
	sparse  bool
	columns []*plan
	leaves  []*leaf
	fetched []*[]byte
}

// A plan says how one field is read.
type plan struct {
	at       levels
	leaf     *leaf   // of a primitive; or, in a struct none of whose fields the file has, any leaf, for its levels
	children []*plan // nil where the file lacks the field
	elements *node   // the repeated part of a list or map
}

// Cursor prepares to read a row group as schema, whose fields are matched to the
// file's by ID. A sparse cursor expects to read few pages, and keeps indexes and
// dictionaries in the Reader for the next. The caller closes it.
func (r *Reader) Cursor(ctx context.Context, group int, schema *types.Field, sparse bool) (_ *Cursor, err error) {
	defer blame(r.File.Path, &err)
	c := &Cursor{reader: r, group: group, sparse: sparse}
	if c.columns, err = c.planFields(schema, r.root, 0); err == nil && !sparse && storage.IsS3(r.File.Path) {
		err = c.prefetch(ctx)
	}
	return c, err
}

func (r *Reader) child(parent *node, f *types.Field) *node {
	for _, n := range parent.children {
		if r.hasIDs && int(n.FieldID) == f.ID ||
			!r.hasIDs && (slices.Contains(r.source.Names[f.ID], n.Name) || r.source.Names == nil && n.Name == f.Name) {
			return n
		}
	}
	return nil
}

func (c *Cursor) planFields(f *types.Field, n *node, entryDef byte) (plans []*plan, err error) {
	plans = make([]*plan, len(f.Children))
	for i, field := range f.Children {
		if own := c.reader.child(n, field); own != nil {
			if plans[i], err = c.plan(field, own, entryDef, n != c.reader.root); err != nil {
				return nil, err
			}
		}
	}
	return plans, nil
}

func (c *Cursor) plan(f *types.Field, n *node, entryDef byte, nested bool) (p *plan, err error) {
	p = &plan{at: levels{maxDef: n.def, maxRep: n.rep, entryDef: entryDef}}
	switch {
	case f.Nested() == n.Type.Valid || f.Kind > types.Struct && (len(n.children) != 1 || n.children[0].RepetitionType.V != format.Repeated):
		return nil, fmt.Errorf("column %s is not stored as a %s", f.Name, f.TypeName())
	case !f.Nested():
		p.leaf, err = c.newLeaf(f, n, entryDef, nested)
	case f.Kind == types.Struct:
		p.children, err = c.planFields(f, n, entryDef)
		if !slices.ContainsFunc(p.children, func(child *plan) bool { return child != nil }) && err == nil {
			for !n.Type.Valid {
				n = n.children[0]
			}
			p.leaf, err = c.newLeaf(nil, n, entryDef, true)
		}
	default:
		p.elements = n.children[0]
		parts := p.elements.children
		if f.Kind == types.List && (len(parts) != 1 || p.elements.Name == "array" || p.elements.Name == n.Name+"_tuple") {
			parts = n.children // an old form, in which the repeated field is the element itself
		}
		p.children = make([]*plan, len(f.Children))
		for i := 0; i < len(f.Children) && err == nil; i++ {
			p.children[i], err = c.plan(f.Children[i], parts[i], p.elements.def, true)
		}
	}
	return p, err
}

var fetchBuffers parallel.Pool[[]byte]

// prefetch reads the cursor's chunks at once, those near each other in one request.
func (c *Cursor) prefetch(ctx context.Context) error {
	const bridged = 512 << 10 // reading this much costs less than another request
	leaves := slices.SortedFunc(slices.Values(c.leaves), func(a, b *leaf) int { return cmp.Compare(a.next, b.next) })
	var runs [][]*leaf
	for i, l := range leaves {
		if i == 0 || l.next-leaves[i-1].end > bridged {
			runs, c.fetched = append(runs, nil), append(c.fetched, fetchBuffers.Get())
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], l)
	}
	return parallel.Do(ctx, parallel.Requests, len(runs), func(ctx context.Context, i int) (err error) {
		from, to := runs[i][0].next, runs[i][len(runs[i])-1].end
		*c.fetched[i], err = c.reader.read(ctx, *c.fetched[i], from, int(to-from))
		for _, l := range runs[i] {
			l.window, l.windowAt = *c.fetched[i], from
		}
		return err
	})
}

// Read appends to batch the rows at the given positions in the file. They
// ascend, from past those of the last call.
func (c *Cursor) Read(ctx context.Context, batch *types.Vector, positions []uint32) (err error) {
	defer blame(c.reader.File.Path, &err)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for i, p := range c.columns {
		column := batch.Children[i]
		if p == nil {
			column.AppendRepeated(c.absent(column.Field), len(positions))
		} else if _, err := c.read(ctx, p, column, positions); err != nil {
			return fmt.Errorf("column %s: %w", column.Field.Name, err)
		}
	}
	batch.Valid = types.Repeat(batch.Valid, 1, len(positions))
	return nil
}

// absent returns the value of a field that the file lacks.
func (c *Cursor) absent(f *types.Field) *types.Value {
	if p := c.reader.File.Partition; p.Spec != nil {
		for i, t := range p.Spec.Fields {
			if t.Source.ID == f.ID && t.Stored.Equals(iceberg.IdentityTransform{}) {
				return &p.Values[i]
			}
		}
	}
	return f.InitialDefault
}

// read appends one field's entries, and returns the levels of a leaf in it.
func (c *Cursor) read(ctx context.Context, p *plan, v *types.Vector, positions []uint32) (found *levels, err error) {
	if p.leaf != nil {
		found = &p.leaf.taken
		if err := p.leaf.read(ctx, v, positions); err != nil || !v.Field.Nested() {
			return found, err
		}
	}
	for i, child := range p.children {
		if child != nil {
			if found, err = c.read(ctx, child, v.Children[i], positions); err != nil {
				return nil, err
			}
		}
	}
	before := v.Len()
	assemble(v, found, p.at, p.elements)
	for i, child := range p.children {
		if child == nil {
			v.Children[i].AppendWhere(c.absent(v.Children[i].Field), v.Valid[before:])
		}
	}
	return found, nil
}

// Finish reports damage that shows only at the end of a column, and which would
// have put the rows that were read out of step.
func (c *Cursor) Finish(ctx context.Context) (err error) {
	defer blame(c.reader.File.Path, &err)
	for i := 0; i < len(c.leaves) && err == nil; i++ {
		err = c.leaves[i].finish(ctx)
	}
	return err
}

// Close gives back the cursor's buffers.
func (c *Cursor) Close() {
	for _, l := range c.leaves {
		pageBuffers.Put(l.page)
	}
	for _, b := range c.fetched {
		fetchBuffers.Put(b)
	}
	c.leaves, c.fetched = nil, nil
}
