// Package output prints batches of rows: as a table for people, or as JSON
// Lines, CSV or Parquet.
package output

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/nilas-io/nilas/internal/bind"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
)

// Formats are the names that New takes.
var Formats = []string{"table", "jsonl", "csv", "csv-raw", "parquet"}

// A Printer prints batches of one schema.
type Printer interface {
	// Prepare does the part of the work that needs no order, and may be called
	// concurrently. Its result prints the batch, which must last until then.
	Prepare(rows *types.Vector) func() error
	// Flush prints what has been kept back, if the format allows.
	Flush() error
	Close() error
}

// New returns a Printer in one of the Formats.
func New(ctx context.Context, format string, out io.Writer, schema *types.Field) (Printer, error) {
	switch format {
	case "table":
		return newTable(out, schema), nil
	case "jsonl":
		return &text{out: out, encode: appendJSONLines}, nil
	case "csv", "csv-raw":
		c := csvFormat{guarded: format == "csv"}
		_, err := out.Write(c.header(schema))
		return &text{out: out, encode: c.appendRows}, err
	case "parquet":
		return newParquet(ctx, out, schema)
	}
	return nil, fmt.Errorf("unknown output format %q", format)
}

// Structs returns a program's structs as a batch.
func Structs[T any](rows ...T) (*types.Vector, error) {
	schema, err := bind.FieldOf("", reflect.TypeFor[T](), nil)
	if err != nil {
		return nil, err
	}
	put, err := bind.NewPutter(schema, reflect.TypeFor[T]())
	batch := types.NewVector(schema)
	for i := 0; err == nil && i < len(rows); i++ {
		err = put(batch, reflect.ValueOf(rows[i]))
	}
	return batch, err
}

// text is a format in which each batch stands alone.
type text struct {
	out    io.Writer
	encode func(dst []byte, rows *types.Vector) []byte
}

var textBuffers parallel.Pool[[]byte]

func (t *text) Prepare(rows *types.Vector) func() error {
	buffer := textBuffers.Get()
	*buffer = t.encode((*buffer)[:0], rows)
	return func() error {
		defer textBuffers.Put(buffer)
		_, err := t.out.Write(*buffer)
		return err
	}
}

func (*text) Flush() error { return nil }
func (*text) Close() error { return nil }

func appendJSONLines(dst []byte, rows *types.Vector) []byte {
	labels := make([][]byte, len(rows.Children))
	for i, c := range rows.Children {
		label := jx.Writer{Buf: []byte{','}}
		label.FieldStart(c.Field.Name)
		labels[i] = label.Buf[1-min(i, 1):]
	}
	w := jx.Writer{Buf: dst}
	for row := range rows.Len() {
		w.Buf = append(w.Buf, '{')
		for i, c := range rows.Children {
			w.Buf = append(w.Buf, labels[i]...)
			c.WriteJSON(&w, row)
		}
		w.Buf = append(w.Buf, '}', '\n')
	}
	return w.Buf
}

// csvFormat, if guarded, puts an apostrophe before any text that a spreadsheet
// would run as a formula.
type csvFormat struct{ guarded bool }

func (c csvFormat) cell(text string) string {
	if c.guarded && text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") {
		return "'" + text
	}
	return text
}

func (c csvFormat) header(schema *types.Field) []byte {
	return appendCSV(nil, 1, len(schema.Children), func(_, column int) string { return c.cell(schema.Children[column].Name) })
}

func (c csvFormat) appendRows(dst []byte, rows *types.Vector) []byte {
	var scratch []byte
	return appendCSV(dst, rows.Len(), len(rows.Children), func(row, column int) string {
		v := rows.Children[column]
		if scratch = v.AppendText(scratch[:0], row); v.Field.Kind == types.String {
			return c.cell(string(scratch))
		}
		return string(scratch)
	})
}

func appendCSV(dst []byte, rows, columns int, cell func(row, column int) string) []byte {
	buffer := bytes.NewBuffer(dst)
	w, record := csv.NewWriter(buffer), make([]string, columns)
	for row := range rows {
		for column := range record {
			record[column] = cell(row, column)
		}
		if slices.Equal(record, []string{""}) { // an empty line would be skipped
			w.Flush()
			buffer.WriteString(`""`)
		}
		_ = w.Write(record) // to memory
	}
	w.Flush()
	return buffer.Bytes()
}
