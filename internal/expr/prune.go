package expr

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/types"
)

// possible reports whether f can hold, given which of its predicates can.
func (f *Filter) possible(predicate func(*Filter) bool) bool {
	if f.column != nil {
		return predicate(f)
	}
	for _, part := range f.parts {
		if part.possible(predicate) == f.any {
			return f.any
		}
	}
	return !f.any
}

func (f *Filter) mayMatch(r types.Range) bool {
	nan := types.Value{Word: types.NaN}
	return f.null && r.HasNulls || r.HasValues && f.overlaps(r.Lower, r.Upper) || r.HasNaNs && f.column.Floating() && f.overlaps(nan, nan)
}

// MayMatch reports whether a row may match, given the range of each column.
func (f *Filter) MayMatch(column func(*types.Field) types.Range) bool {
	return f.possible(func(p *Filter) bool { return p.mayMatch(column(p.column)) })
}

// points returns the values of a predicate that asks for a few particular ones.
func (f *Filter) points() ([]interval, bool) {
	const most = 1024
	return f.intervals, !f.null && len(f.intervals) <= most &&
		!slices.ContainsFunc(f.intervals, func(i interval) bool { return i.low.Null || types.Compare(i.low, i.high) != 0 })
}

// MayContain reports whether a row may match, given a test for single values.
func (f *Filter) MayContain(has func(*types.Field, types.Value) bool) bool {
	return f.possible(func(p *Filter) bool {
		points, ok := p.points()
		return !ok || slices.ContainsFunc(points, func(i interval) bool { return has(p.column, i.low) })
	})
}

// MayMatchPartitions reports whether a row may match, given the range of each
// field of a partition spec.
func (f *Filter) MayMatchPartitions(spec *types.Spec, field func(i int) types.Range) bool {
	return len(spec.Fields) == 0 || f.possible(func(p *Filter) bool {
		for i := range spec.Fields {
			t := &spec.Fields[i]
			if t.Source.ID == p.column.ID && t.Source.InWords() == p.column.InWords() && t.Apply != nil && !p.mayMatchThrough(t, field(i)) {
				return false
			}
		}
		return true
	})
}

func (f *Filter) mayMatchThrough(t *types.Transform, r types.Range) bool {
	switch t.Stored.(type) {
	case iceberg.IdentityTransform:
		return f.mayMatch(r)
	case iceberg.VoidTransform:
		return true
	case iceberg.BucketTransform:
		if _, ok := f.points(); !ok {
			return f.null && r.HasNulls || len(f.intervals) > 0 && r.HasValues
		}
	case iceberg.TruncateTransform:
		// Truncating wraps around at an integer's lower end, to its upper end.
		wraps := func(i interval) bool { return !i.low.Null && types.Compare(t.Apply(i.low), i.low) > 0 }
		if t.Source.InWords() && (r.Upper.Null || t.Apply(r.Upper).Word != r.Upper.Word || slices.ContainsFunc(f.intervals, wraps)) {
			return true
		}
	}
	return f.null && r.HasNulls || slices.ContainsFunc(f.intervals, func(i interval) bool {
		image := types.Range{Lower: types.Null, Upper: types.Null, HasValues: true}
		if !i.low.Null {
			image.Lower = t.Apply(i.low)
		}
		if !i.high.Null {
			if i.openHigh && t.Source.InWords() { // so that "before midnight" leaves the next day out
				i.high.Word--
			}
			image.Upper = t.Apply(i.high)
		}
		return image.Overlaps(r)
	})
}
