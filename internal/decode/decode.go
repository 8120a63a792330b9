// Package decode turns raw records into batches of changes, and infers the
// types of fields that a schema lacks.
//
// Decoding is optimistic. It fails on a field that the schema does not have, and
// on a value that would have given a draft column another type; the caller then
// surveys the records and tries again with the schema that the survey gives.
package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-faster/jx"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
)

// Rules say how records become changes.
type Rules struct {
	// Key lists the columns that a Kafka record's key stands for.
	Key []string
	// A record whose DeleteColumn is DeleteValue is a delete.
	DeleteColumn, DeleteValue string
	// Lineage says to fill the schema's lineage columns.
	Lineage bool
}

// A Decoder decodes one chunk after another, into memory of its own.
type Decoder struct {
	Changes types.Changes
	// SawUntyped says that the chunk had a new field whose value, such as [],
	// showed no type.
	SawUntyped bool

	json     jx.Decoder
	root     *column
	order    []uint32 // of a map's keys
	tokens   []token
	refusals int // by the shortcut, in a row
	// keyOnly says that fields which the schema lacks are of no interest.
	keyOnly bool
	// sawReplacement says that a string of this record decoded with U+FFFD in it.
	sawReplacement bool
}

// Decode replaces d.Changes by a chunk's records. Its error is a *types.RowError.
func (d *Decoder) Decode(chunk *source.Chunk, schema *types.Field, rules *Rules) error {
	d.Changes.Reset(schema)
	if d.SawUntyped = false; d.root == nil || d.root.field != schema {
		d.root = newColumn(d.Changes.Rows, "", 0)
	}
	var lineage []*types.Field
	if rules.Lineage {
		lineage = schema.LineageColumns()
	}
	for _, c := range d.root.children {
		c.reserved = slices.Contains(lineage, c.field)
	}
	for i := range chunk.Records {
		var err error
		op := types.Upsert
		if r := &chunk.Records[i]; r.Value != nil {
			err = d.record(r.Value)
		} else {
			op, err = types.Remove, d.messageKey(r.Key, rules.Key)
		}
		if err != nil {
			return rowError(i, err)
		}
		d.Changes.Ops = append(d.Changes.Ops, op)
	}
	if lineage != nil {
		fillLineage(d.Changes.Rows.Columns(lineage), chunk)
	}
	d.root.finish()
	return d.markDeletes(rules)
}

func rowError(row int, err error) error {
	var inField *types.RowError
	if !errors.As(err, &inField) {
		inField = &types.RowError{Err: err}
	}
	inField.Row = row
	return inField
}

func fillLineage(columns []*types.Vector, chunk *source.Chunk) {
	columns[0].AppendRepeated(&types.Value{Bytes: bytes.ToValidUTF8([]byte(chunk.Name), []byte("\uFFFD"))}, len(chunk.Records))
	if len(chunk.Records) > 0 && chunk.Records[0].Partition >= 0 {
		for i := range chunk.Records {
			columns[1].AppendWord(int64(chunk.Records[i].Partition))
		}
	}
	for i := range chunk.Records {
		columns[2].AppendWord(chunk.Records[i].Offset)
	}
}

func (d *Decoder) markDeletes(rules *Rules) error {
	if rules.DeleteColumn == "" {
		return nil
	}
	column := d.Changes.Rows.Lookup(rules.DeleteColumn)
	if column == nil { // no record has had it yet
		return nil
	}
	mark, err := expr.Literal(column.Field, rules.DeleteValue)
	for row, valid := range column.Valid {
		switch {
		case valid == 0 || d.Changes.Ops[row] != types.Upsert:
		case err != nil:
			return &types.RowError{Row: row, Field: rules.DeleteColumn, Err: fmt.Errorf("the value that marks a delete: %w", err)}
		case types.Compare(column.At(row), mark) == 0:
			d.Changes.Ops[row] = types.Delete
		}
	}
	return nil
}

// messageKey appends a row of only the key that a Kafka record's key spells: a
// JSON object of the key's fields, or for a single column its value, as JSON or
// as plain text.
func (d *Decoder) messageKey(key []byte, columns []string) error {
	if len(columns) == 0 {
		return errors.New("its value is null, which deletes a key, and the table has no key")
	}
	if key == nil {
		return errors.New("its value is null, which deletes a key, and it has no key")
	}
	d.keyOnly = true
	defer func() { d.keyOnly = false }()
	trimmed := bytes.TrimSpace(key)
	isJSON := len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '"') && jx.Valid(key)
	if isJSON && trimmed[0] == '{' {
		return d.record(key)
	}
	c := d.root.byName[columns[0]]
	if len(columns) > 1 || c == nil {
		return fmt.Errorf("its value is null, so its key must be a JSON object with the fields %v, and is %s", columns, types.Excerpt(key))
	}
	if isJSON {
		if hasHalfCharacter(key) {
			return errHalfCharacter
		}
		key, _ = jx.DecodeBytes(key).StrBytes()
	}
	d.root.pad(c)
	if err := c.vector.AppendParsed(key); err != nil {
		return c.fault(fmt.Errorf("in the record's key: %w", err))
	}
	d.root.vector.EndNested()
	return nil
}
