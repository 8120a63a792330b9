package scan

import (
	"cmp"
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// readGroup decodes the filter's columns first, and the others only for the
// rows that pass.
func readGroup(ctx context.Context, r *mor.Reader, group int, skipped func(context.Context) (*mor.Mask, error), q Query, sparse bool, emit func(*Batch) error) error {
	spans, err := candidateSpans(ctx, r, group, q.Filter)
	if err != nil || len(spans) == 0 {
		return err
	}
	skip, err := skipped(ctx)
	if err != nil {
		return err
	}
	if q.Coarse {
		q.Filter = nil
	}
	start, end := r.Span(group)
	sparse = sparse || len(spans) <= 2 && spans[len(spans)-1].to-spans[0].from < (end-start)/8
	output := lazyCursor{reader: r, group: group, sparse: sparse}
	probe := output
	defer output.close()
	defer probe.close()
	var tested *Batch
	untested := q.Schema
	if q.Filter != nil {
		tested = batches.Get()
		defer tested.Release()
		untested = q.Schema.With(slices.DeleteFunc(slices.Clone(q.Schema.Children), func(f *types.Field) bool { return slices.Contains(q.Filter.Schema().Children, f) }))
	}
	var b *Batch
	for _, s := range spans {
		for from := s.from; from < s.to; from += r.BatchRows(group) {
			if b == nil {
				b = batches.Get()
			}
			to := min(from+r.BatchRows(group), s.to)
			if b.Positions = skip.AppendLive(b.Positions[:0], from, to); q.Filter != nil && len(b.Positions) > 0 {
				tested.Rows.Reset(q.Filter.Schema())
				if err := probe.read(ctx, &tested.Rows, b.Positions); err != nil {
					return err
				}
				tested.Positions = q.Filter.Select(&tested.Rows, types.Sequence(tested.Positions[:0], 0, len(b.Positions)))
				b.Positions = types.Gather(b.Positions[:0], b.Positions, tested.Positions)
			}
			if len(b.Positions) == 0 {
				continue
			}
			b.Rows.Reset(q.Schema)
			rest := b.Rows.View(untested)
			if err := output.read(ctx, rest, b.Positions); err != nil {
				return err
			}
			for _, column := range b.Rows.Children {
				if column.Len() == 0 {
					column.AppendRows(tested.Rows.Find(column.Field.ID), tested.Positions)
				}
			}
			b.File, b.Rows.Valid = r.File, rest.Valid
			if err := emit(b); err != nil {
				return err
			}
			b = nil
		}
	}
	return cmp.Or(probe.finish(ctx), output.finish(ctx))
}

// A lazyCursor fetches nothing until a row is wanted.
type lazyCursor struct {
	reader *mor.Reader
	group  int
	sparse bool
	cursor *mor.Cursor
}

func (c *lazyCursor) read(ctx context.Context, into *types.Vector, positions []uint32) (err error) {
	if c.cursor == nil {
		if c.cursor, err = c.reader.Cursor(ctx, c.group, into.Field, c.sparse); err != nil {
			return err
		}
	}
	return c.cursor.Read(ctx, into, positions)
}

func (c *lazyCursor) finish(ctx context.Context) error {
	if c.cursor == nil {
		return nil
	}
	return c.cursor.Finish(ctx)
}

func (c *lazyCursor) close() {
	if c.cursor != nil {
		c.cursor.Close()
	}
}

type span struct{ from, to int }

// candidateSpans returns the rows of a group that its statistics, bloom filters
// and page indexes do not rule out.
func candidateSpans(ctx context.Context, r *mor.Reader, group int, filter *expr.Filter) (spans []span, err error) {
	from, end := r.Span(group)
	if filter == nil {
		return []span{{from, end}}, nil
	}
	if !filter.MayMatch(func(f *types.Field) types.Range { return r.GroupRange(group, f) }) ||
		!filter.MayContain(func(f *types.Field, v types.Value) (may bool) {
			if err == nil {
				may, err = r.MayContain(ctx, group, f, v)
			}
			return may
		}) || err != nil {
		return nil, err
	}
	columns := filter.Columns()
	pages := make([][]mor.PageRange, len(columns))
	for i, f := range columns {
		if pages[i], err = r.PageRanges(ctx, group, f); err != nil {
			return nil, err
		}
	}
	current := func(f *types.Field) types.Range { return pages[slices.Index(columns, f)][0].Range }
	for to := end; from < end; from, to = to, end {
		for i := range pages {
			for pages[i][0].To <= from {
				pages[i] = pages[i][1:]
			}
			to = min(to, pages[i][0].To)
		}
		switch {
		case !filter.MayMatch(current):
		case len(spans) > 0 && spans[len(spans)-1].to == from:
			spans[len(spans)-1].to = to
		default:
			spans = append(spans, span{from, to})
		}
	}
	return spans, nil
}
