package writer

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// followSchema puts the remaining drafts on top of the table's newest schema.
func (w *Writer) followSchema() (err error) {
	head := w.defined()
	if head == nil || head.Schema == w.flushedBase {
		return nil
	}
	drafts := w.flushed.Drafts()
	w.flushed, w.flushedBase, w.lastID = head.Schema, head.Schema, head.Metadata().LastColumnID()
	if drafts != nil {
		if w.flushed, err = types.Evolve(head.Schema, drafts, &w.lastID); err != nil {
			return w.blame(err)
		}
	}
	return nil
}

// grown returns the open segment's schema with the fields of another. A
// segment's drafts are numbered in one step, as the commit will number them.
func (w *Writer) grown(other *types.Field) (*types.Field, error) {
	schema, scratch, lastID := w.open.Rows.Field, 0, w.lastID
	union, err := types.Evolve(schema, other, &scratch)
	if err != nil || union == schema {
		return union, err
	}
	if schema, err = types.Evolve(w.flushed, union, &lastID); err == nil && w.defined() == nil {
		schema, _ = w.definition.identify(schema)
	}
	return schema, err
}

// reshape copies the open segment into another schema.
func (w *Writer) reshape(schema *types.Field) {
	if old := w.open.Rows; old.Len() == 0 {
		old.Reset(schema)
	} else if old.Field != schema {
		w.open.Rows = types.NewVector(schema)
		w.open.Rows.AppendByName(old)
	}
}

func (w *Writer) newSegment(final bool) (s *segment, err error) {
	if w.table.Head() == nil {
		if err := w.create(final); err != nil {
			return nil, err
		}
	}
	head := w.defined()
	if head != nil && w.flushedBase == nil { // it has been defined since the segment was opened
		if err := w.followSchema(); err != nil {
			return nil, err
		}
		lastID := w.lastID
		schema, err := types.Evolve(w.flushed, w.open.Rows.Field, &lastID)
		if err != nil {
			return nil, w.blame(err)
		}
		w.reshape(schema)
	}
	s = &segment{schema: w.open.Rows.Field, provisional: head == nil, prepared: make(chan struct{})}
	if s.columns, err = w.definition.bind(s.schema); err == nil && head == nil {
		s.spec, err = w.definition.spec(1, s.schema)
	} else if err == nil {
		s.spec = head.Spec
	}
	if err == nil {
		err = checkVersion(s.schema, w.table.Head().FormatVersion())
	}
	if err != nil {
		return nil, w.blame(err)
	}
	return s, nil
}

func checkVersion(schema *types.Field, formatVersion int) error {
	for path, f := range schema.All() {
		if f.Kind.NeedsV3() && formatVersion < 3 {
			return fmt.Errorf("column %s is a %s, which needs format version 3", path, f.TypeName())
		}
	}
	return nil
}

// create makes the table. If more rows are to come in the first commit, they
// may still change the schema, so the table is left for that commit to define.
func (w *Writer) create(final bool) error {
	d, version := w.definition, cmp.Or(w.definition.FormatVersion, 3)
	schema, identifiers := d.identify(w.open.Rows.Field)
	_, err := d.bind(schema)
	spec, specErr := d.spec(0, schema)
	if err := cmp.Or(err, specErr, checkVersion(schema, version)); err != nil {
		return w.blame(err)
	}
	properties := d.properties(identifiers)
	if !final {
		schema, identifiers, spec = types.NewSchema(), nil, &types.Spec{Stored: *iceberg.UnpartitionedSpec}
		properties = snapshot.Settings{Provisional: true}.Defining(false)
	}
	maps.Copy(properties, newTableProperties)
	_, err = w.table.Create(w.ctx, schema.IcebergSchema(0, identifiers), spec.Stored, version, properties)
	return err
}
