package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nilas-io/nilas/internal/decode"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/writer"
)

// A new column's type comes from all its values in the commit that adds it,
// however large that is, and yet the usual case must take one pass. So:
//
//  1. A new field gets the type of its first values, and rows go on to the
//     writer. From then until the commit, each chunk is held to be read again.
//  2. If a later value does not fit, the writer is rewound, and the rest of the
//     commit's chunks are only surveyed.
//  3. At the commit they are all decoded again, under the types now known.
type typing struct {
	// What workers do to a chunk: survey it, if survey is set, or else decode it.
	schema atomic.Pointer[types.Field]
	survey atomic.Pointer[decode.Survey]

	// seen is what the commit in hand has beyond the settled schema.
	seen *decode.Survey
	// stored is the table's schema, and sealed what sealed commits will add to it.
	stored, sealed *types.Field

	holding    bool
	held       []*source.Chunk
	heldBytes  int
	mark       writer.Mark
	sawUntyped bool
}

func (r *run) startTyping() error {
	t := &r.typing
	if head := r.Table.Head(); head != nil && !head.Settings.Provisional {
		t.stored = head.Schema
		for path, declared := range r.Types {
			if f := t.stored.Lookup(path); f != nil && !f.SameType(declared) {
				return fmt.Errorf("table %s: column %s is a %s, not a %s; leave that --type out, or use a new table", r.Table.Name, path, f.TypeName(), declared.TypeName())
			}
		}
	}
	return r.resettle()
}

// resettle starts afresh from the table's schema and what is on its way there.
func (r *run) resettle() (err error) {
	t := &r.typing
	settled := t.stored
	if settled == nil {
		settled = types.NewSchema()
	}
	if t.sealed != nil {
		lastID := settled.LastID()
		if settled, err = types.Evolve(settled, t.sealed, &lastID); err != nil {
			return fmt.Errorf("table %s: %w", r.Table.Name, err)
		}
		t.sealed, settled = settled.Drafts(), settled.Clone()
		for _, f := range settled.All() {
			f.Draft = false
		}
	}
	t.seen = &decode.Survey{Schema: settled, Declared: r.Types, Timed: r.writer.Definition().Columns()}
	t.schema.Store(settled)
	return nil
}

func (r *run) work(j *job) {
	if len(j.chunk.Records) == 0 {
		return
	}
	if j.surveyed = r.typing.survey.Load(); j.surveyed != nil {
		j.survey = j.surveyed.Fork()
		j.err = j.survey.Observe(j.chunk)
		return
	}
	if j.schema = r.typing.schema.Load(); j.decoder == nil {
		j.decoder = decoders.Get()
	}
	j.err = j.decoder.Decode(j.chunk, j.schema, &r.rules)
}

// take handles the next chunk. full says that the commit should end here.
func (r *run) take(j *job) (full bool, err error) {
	t := &r.typing
	if len(j.chunk.Records) == 0 {
		j.chunk.Release()
		return false, nil
	}
	if head := r.Table.Head(); !t.holding && head != nil && !head.Settings.Provisional && head.Schema != t.stored {
		t.stored = head.Schema
		if err := r.resettle(); err != nil {
			return false, err
		}
	}
	if j.surveyed != t.survey.Load() || j.surveyed == nil && j.schema != t.schema.Load() { // the worker's orders were stale
		r.work(j)
	}
	switch {
	case j.surveyed != nil:
		if j.err != nil || !t.seen.Merge(j.survey) {
			err = located(j.chunk, t.seen.Observe(j.chunk))
		}
	case j.err != nil || len(j.schema.Children) == 0:
		err = r.retype(j)
	default:
		// A stream might wait for ever to learn what is in an empty list, so only files are held for that.
		if j.decoder.SawUntyped && (t.holding || r.topic == "") {
			t.sawUntyped, err = true, r.hold()
		}
		err = cmp.Or(err, r.write(j))
	}
	if err != nil || !t.holding {
		j.chunk.Release()
		return false, err
	}
	more, err := r.source.Hold(j.chunk, t.heldBytes)
	t.held, t.heldBytes = append(t.held, j.chunk), t.heldBytes+j.chunk.Bytes
	return !more, err
}

// retype surveys a chunk that the schema does not fit, and decodes it again if
// the schema has only to grow.
func (r *run) retype(j *job) error {
	t := &r.typing
	if err := t.seen.Observe(j.chunk); err != nil {
		return located(j.chunk, err)
	}
	schema, err := r.inferred()
	if err != nil {
		return fmt.Errorf("%s, or a record soon after: %w", j.chunk.Place(0), err)
	}
	if schema.Equal(j.schema) && len(schema.Children) > 0 {
		return r.write(j) // the record is simply bad
	}
	if err := r.hold(); err != nil {
		return err
	}
	if t.sawUntyped || !keepsTypes(schema, j.schema) || r.missingColumn(schema) != nil {
		t.survey.Store(t.seen)
		return r.writer.Rewind(t.mark)
	}
	t.schema.Store(schema)
	r.work(j)
	t.sawUntyped = j.decoder.SawUntyped
	return r.write(j)
}

func (r *run) hold() (err error) {
	if t := &r.typing; !t.holding {
		t.holding = true
		t.mark, err = r.writer.Mark()
	}
	return err
}

func (r *run) inferred() (*types.Field, error) {
	if t := &r.typing; t.stored == nil && t.sealed == nil && !r.NoLineage {
		return t.seen.Result(types.Lineage()...)
	}
	return r.typing.seen.Result()
}

func keepsTypes(schema, earlier *types.Field) bool {
	return schema.SameType(earlier) && !slices.ContainsFunc(earlier.Children, func(c *types.Field) bool {
		return schema.Child(c.Name) == nil || !keepsTypes(schema.Child(c.Name), c)
	})
}

// missingColumn reports a column that a new table needs and no record has had.
func (r *run) missingColumn(schema *types.Field) error {
	for _, name := range r.writer.Definition().Columns() {
		if _, err := schema.Column(name); err != nil {
			return err
		}
	}
	return nil
}

// finishTyping fixes the types of the commit in hand. It is not ready if there
// is still nothing to make a table from.
func (r *run) finishTyping() (ready bool, err error) {
	t := &r.typing
	undefined := t.stored == nil && t.sealed == nil
	if !t.holding {
		return !undefined, nil
	}
	held := t.held
	t.holding, t.held, t.heldBytes, t.sawUntyped = false, nil, 0, false
	if undefined && t.seen.IsEmpty() { // only deletes, of rows that cannot be there
		t.survey.Store(nil)
		return false, errors.Join(r.writer.Rewind(t.mark), r.resettle())
	}
	schema, err := r.inferred()
	if err != nil {
		return false, fmt.Errorf("table %s: %w", r.Table.Name, err)
	}
	if t.survey.Swap(nil) != nil {
		t.schema.Store(schema)
		if err := r.replay(held, r.missingColumn(schema)); err != nil {
			return false, err
		}
	}
	for _, name := range t.seen.Unseen() {
		r.Log.Warn("no record has had a field that --type names; it is an empty column", "field", name)
	}
	stored, lastID := t.stored, schema.LastID()
	if stored == nil {
		stored = types.NewSchema()
	}
	all, err := types.Evolve(stored, schema, &lastID)
	if err != nil {
		return false, err
	}
	t.sealed = all.Drafts()
	return true, r.resettle()
}

// replay decodes the held chunks. missing says why they cannot make a table, if they cannot.
func (r *run) replay(held []*source.Chunk, missing error) error {
	jobs := make([]*job, len(held))
	for i, chunk := range held {
		jobs[i] = &job{chunk: chunk}
	}
	return r.each(parallel.Items(jobs), func(j *job) error {
		defer j.chunk.Release()
		if missing != nil {
			return fmt.Errorf("%s: %w", j.chunk.Place(0), missing)
		}
		return r.write(j)
	})
}
