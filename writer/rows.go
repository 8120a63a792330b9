package writer

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/internal/bind"
	"github.com/nilas-io/nilas/internal/types"
)

// Upsert makes each row the current one for its key, unless the table knows a
// greater version. T is a struct: see package reader for how its fields meet
// columns. A field with no column adds one, and a column with no field is null.
// Times are cut to the column's microseconds; nothing else is rounded.
//
// If a row is at fault, none of the call's rows is taken, and the writer carries on.
func Upsert[T any](w *Writer, rows ...T) error { return writeStructs(w, types.Upsert, rows) }

// Delete removes each row's key, unless the table knows a greater version. T
// needs only the key. Without the ordering column, or with a nil in it, it
// removes whichever row is current.
func Delete[T any](w *Writer, rows ...T) error { return writeStructs(w, types.Delete, rows) }

// UpsertArrow is Upsert for a record batch, whose columns go by name.
func (w *Writer) UpsertArrow(batch arrow.RecordBatch) error { return w.writeArrow(types.Upsert, batch) }

// DeleteArrow is Delete for a record batch.
func (w *Writer) DeleteArrow(batch arrow.RecordBatch) error { return w.writeArrow(types.Delete, batch) }

// An input is one kind of rows that a program writes, bound to the table's types.
type input struct {
	kind    any // a reflect.Type or an *arrow.Schema
	like    *types.Field
	schema  *types.Field
	put     bind.Putter
	changes types.Changes
}

// inputFor returns an empty input of a kind, which describe gives a schema if it is new.
func (w *Writer) inputFor(kind any, describe func(like *types.Field) (*types.Field, error)) (in *input, err error) {
	if w.open == nil {
		if err := w.openSegment(); err != nil {
			return nil, err
		}
	}
	if in = &w.input; in.kind != kind || in.like != w.open.Rows.Field {
		in.kind, in.like, in.put = nil, w.open.Rows.Field, nil
		if in.schema, err = describe(in.like); err != nil {
			return nil, w.blame(err)
		}
		in.kind, in.schema = kind, in.schema.Renumbered()
	}
	in.changes.Reset(in.schema)
	return in, nil
}

func writeStructs[T any](w *Writer, op types.Op, rows []T) error {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Struct {
		return fmt.Errorf("a row must be a struct, not %s", t)
	}
	in, err := w.inputFor(t, func(like *types.Field) (*types.Field, error) { return bind.FieldOf("", t, like) })
	if err == nil && in.put == nil {
		in.put, err = bind.NewPutter(in.schema, t)
	}
	if err != nil {
		w.input.kind = nil
		return err
	}
	all := reflect.ValueOf(rows)
	return w.writeInput(op, len(rows), func(i int) error { return in.put(in.changes.Rows, all.Index(i)) })
}

func (w *Writer) writeArrow(op types.Op, batch arrow.RecordBatch) error {
	rows := array.RecordToStructArray(batch)
	defer rows.Release()
	in, err := w.inputFor(batch.Schema(), func(like *types.Field) (*types.Field, error) { return types.FromArrow("", rows.DataType(), like) })
	if err != nil {
		return err
	}
	return w.writeInput(op, rows.Len(), in.changes.Rows.ArrowAppender(rows))
}

func (w *Writer) writeInput(op types.Op, n int, appendRow types.Appender) (err error) {
	changes := &w.input.changes
	row := 0
	for ; row < n && err == nil; row++ {
		err = appendRow(row)
	}
	if err != nil {
		return fmt.Errorf("row %d: %w", row-1, err)
	}
	changes.Ops = types.Repeat(changes.Ops, op, n)
	if op == types.Delete && w.definition.OrderBy != "" {
		versions := changes.Rows.Lookup(w.definition.OrderBy)
		for i := range changes.Ops {
			if versions == nil || versions.Valid[i] == 0 {
				changes.Ops[i] = types.Remove
			}
		}
	}
	err = w.Write(changes)
	if fault, ok := errors.AsType[*types.RowError](err); ok {
		return fmt.Errorf("row %d: %w", fault.Row, err)
	}
	return err
}
