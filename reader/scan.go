package reader

import (
	"context"
	"iter"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/bind"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A Source is rows to read: a Table, or a Part of one.
type Source interface {
	// plan binds a query, to the columns that pick chooses if it is not nil.
	plan(ctx context.Context, q Query, pick func(*types.Field) (*types.Field, error)) (job, error)
}

type job struct {
	source *mor.Source
	tasks  []scan.Task
	query  scan.Query
}

func bindQuery(schema *types.Field, q Query, pick func(*types.Field) (*types.Field, error)) (scan.Query, error) {
	if pick == nil {
		return scan.NewQuery(schema, q.Columns, q.Where, q.Lineage)
	}
	bound, err := scan.NewQuery(schema, nil, q.Where, false)
	if err == nil {
		bound.Schema, err = pick(schema)
	}
	return bound, err
}

func (t *Table) plan(ctx context.Context, q Query, pick func(*types.Field) (*types.Field, error)) (j job, err error) {
	if j.query, err = bindQuery(t.view.Schema, q, pick); err == nil {
		j.source = t.view.Source
		j.tasks, err = scan.Plan(ctx, t.view, j.query)
	}
	return j, err
}

// Batches yields the matching rows as Arrow batches, which are decoded ahead on
// every core. A batch is valid until the loop goes on, or after that if it is
// retained. The order is the same each time for one snapshot. An error ends the loop.
func Batches(ctx context.Context, from Source, q Query) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		j, err := from.plan(ctx, q, nil)
		if err != nil {
			yield(nil, err)
			return
		}
		schema := j.query.Schema.ArrowSchema()
		for batch, err := range scan.Run(ctx, j.source, j.tasks, j.query, func(b *scan.Batch) (arrow.RecordBatch, error) {
			return b.Rows.Arrow(schema, b.Release), nil
		}) {
			if !yield(batch, err) || err != nil {
				return
			}
			batch.Release()
		}
	}
}

// Rows is Batches for rows as structs, each of which is the caller's to keep.
func Rows[T any](ctx context.Context, from Source, q Query) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		var rows structs[T]
		j, err := from.plan(ctx, q, rows.bind)
		if err != nil {
			yield(zero, err)
			return
		}
		for some, err := range scan.Run(ctx, j.source, j.tasks, j.query, func(b *scan.Batch) ([]T, error) {
			defer b.Release()
			return rows.from(&b.Rows)
		}) {
			if err != nil {
				yield(zero, err)
			}
			for _, row := range some {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

// structs makes values of T from batches.
type structs[T any] struct {
	schema *types.Field
	get    bind.Getter
}

// bind returns the columns of a table that T reads.
func (s *structs[T]) bind(table *types.Field) (schema *types.Field, err error) {
	if schema, err = bind.Columns(reflect.TypeFor[T](), table); err == nil {
		s.schema = schema
		s.get, err = bind.NewGetter(schema, reflect.TypeFor[T]())
	}
	return schema, err
}

func (s *structs[T]) from(batch *types.Vector) ([]T, error) {
	rows := make([]T, batch.Len())
	all := reflect.ValueOf(rows)
	for i := range rows {
		if err := s.get(batch, i, all.Index(i)); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
