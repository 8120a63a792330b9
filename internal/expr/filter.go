// Package expr parses row filters written in SQL, applies them to batches, and
// says from statistics what cannot match.
//
// Negation is pushed down while parsing, so each leaf is "the value lies in one
// of these intervals" or "is null". That keeps SQL's rule that a comparison with
// null is never true, negated or not. As in Spark and DuckDB, NaN equals itself
// and is the greatest number. A Filter is immutable.
package expr

import (
	"math"
	"slices"
	"sort"

	"github.com/nilas-io/nilas/internal/types"
)

// A Filter is a condition on rows: a predicate on one column, or a junction of
// other filters.
type Filter struct {
	schema *types.Field // at the root

	parts []*Filter
	any   bool // OR rather than AND

	column    *types.Field
	intervals []interval // ascending and apart
	null      bool       // whether a null matches
}

// An interval is the values from low to high. A null end is unbounded.
type interval struct {
	low, high         types.Value
	openLow, openHigh bool
}

var everything = interval{low: types.Null, high: types.Null}

func (i interval) below(v types.Value) bool {
	c := types.Compare(i.high, v)
	return !i.high.Null && (c < 0 || c == 0 && i.openHigh)
}

func (i interval) above(v types.Value) bool {
	c := types.Compare(i.low, v)
	return c > 0 || c == 0 && i.openLow
}

// overlaps reports whether an interval meets lower..upper, whose null ends are unbounded.
func (f *Filter) overlaps(lower, upper types.Value) bool {
	i := 0
	if len(f.intervals) > 1 {
		i = sort.Search(len(f.intervals)-1, func(i int) bool { return !f.intervals[i].below(lower) })
	}
	return len(f.intervals) > 0 && !f.intervals[i].below(lower) && (upper.Null || !f.intervals[i].above(upper))
}

func complement(intervals []interval) (out []interval) {
	gap := everything
	for _, i := range intervals {
		if gap.high, gap.openHigh = i.low, !i.openLow; !i.low.Null {
			out = append(out, gap)
		}
		if gap = (interval{low: i.high, openLow: !i.openHigh, high: types.Null}); i.high.Null {
			return out
		}
	}
	return append(out, gap)
}

// in returns the filter for a column being one of the values.
func in(column *types.Field, values []types.Value) *Filter {
	f := &Filter{column: column}
	for _, v := range slices.SortedFunc(slices.Values(values), types.Compare) {
		if i := point(column, v); !v.Null && (len(f.intervals) == 0 || f.intervals[len(f.intervals)-1].below(v)) {
			f.intervals = append(f.intervals, i)
		}
	}
	return f
}

// point returns the values that equal v: just v, or both zeros.
func point(column *types.Field, v types.Value) interval {
	if column.Floating() && !v.Null && types.WordFloat(v.Word) == 0 {
		const negativeZero = -1
		return interval{low: types.Value{Word: negativeZero}, high: types.Value{}}
	}
	return interval{low: v, high: v}
}

// Among returns the filter for each column of a schema being one of its values.
func Among(schema *types.Field, columns []*types.Field, values [][]types.Value) *Filter {
	f := &Filter{schema: schema.Project(types.IDs(columns)...)}
	for i, column := range columns {
		f.parts = append(f.parts, in(column, values[i]))
	}
	return f
}

// And returns the filter that both a and b must pass. b may be nil.
func And(schema *types.Field, a, b *Filter) *Filter {
	if b == nil {
		return a
	}
	f := &Filter{parts: []*Filter{a, b}}
	f.schema = schema.Project(types.IDs(f.Columns())...)
	return f
}

// Schema returns the part of the schema that f reads.
func (f *Filter) Schema() *types.Field { return f.schema }

// Columns returns the columns that f reads.
func (f *Filter) Columns() (columns []*types.Field) {
	if f.column != nil {
		return []*types.Field{f.column}
	}
	for _, part := range f.parts {
		for _, c := range part.Columns() {
			if !slices.Contains(columns, c) {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// Select returns those of the rows of batch that match, in the memory of rows.
// The rows ascend.
func (f *Filter) Select(batch *types.Vector, rows []uint32) []uint32 {
	switch {
	case f.column != nil:
		return f.selectColumn(batch.Find(f.column.ID), rows)
	case !f.any:
		for _, part := range f.parts {
			rows = part.Select(batch, rows)
		}
		return rows
	}
	matched, scratch := make([]bool, batch.Len()), make([]uint32, 0, len(rows))
	for _, part := range f.parts {
		for _, row := range part.Select(batch, append(scratch, rows...)) {
			matched[row] = true
		}
	}
	return slices.DeleteFunc(rows, func(row uint32) bool { return !matched[row] })
}

func (f *Filter) selectColumn(v *types.Vector, rows []uint32) []uint32 {
	kept := rows[:0]
	if low, high, ok := f.wordSpan(); ok {
		for _, row := range rows {
			if word := v.Words[row]; word >= low && word <= high && v.Valid[row] != 0 {
				kept = append(kept, row)
			}
		}
		return kept
	}
	for _, row := range rows {
		match := f.null
		if v.Valid[row] != 0 {
			if match = len(f.intervals) > 0; !v.Field.Nested() {
				x := v.At(int(row))
				match = f.overlaps(x, x)
			}
		}
		if match {
			kept = append(kept, row)
		}
	}
	return kept
}

// wordSpan returns the commonest predicate, one interval of words, with closed ends.
func (f *Filter) wordSpan() (low, high int64, ok bool) {
	if len(f.intervals) != 1 || !f.column.InWords() || f.null {
		return 0, 0, false
	}
	i := f.intervals[0]
	low, high = math.MinInt64, math.MaxInt64
	if !i.low.Null {
		if low = i.low.Word; i.openLow {
			low++
		}
	}
	if !i.high.Null {
		if high = i.high.Word; i.openHigh {
			high--
		}
	}
	return low, high, !i.above(types.Value{Word: low}) && !i.below(types.Value{Word: high}) // or an end wrapped around
}
