package expr

import (
	"slices"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/internal/types"
)

// With no nulls, a row passes a filter or else its negation; and pruning never
// rules out a row that passes.
func FuzzAFilterSplitsTheRows(f *testing.F) {
	for _, seed := range []string{
		"n = 1", "n BETWEEN -1 AND 2.5 OR NOT s LIKE 'a%'", `"s" IN ('', 'it''s') AND n <> 1e0`, "d >= '2024-01-01' and s is not null", "n NOT IN (0, 99999999999999999999)", "(((n < 0)", "s LIKE '%'",
	} {
		f.Add(seed)
	}
	columns, _ := types.ParseType("struct<n:long,s:string,d:date>")
	rows := types.NewVector(types.NewSchema(columns.Children...).Renumbered())
	for _, row := range []string{"-1,,1969-12-31", "0,a,2024-01-01", "1,ab,2024-01-02", "9223372036854775807,é,9999-12-31"} {
		for i, text := range strings.Split(row, ",") {
			if err := rows.Children[i].AppendParsed([]byte(text)); err != nil {
				f.Fatal(err)
			}
		}
		rows.EndNested()
	}
	f.Fuzz(func(t *testing.T, text string) {
		filter, err := Parse(text, rows.Field)
		if err != nil {
			return
		}
		passing := filter.Select(rows, types.Sequence(nil, 0, rows.Len()))
		for _, row := range passing {
			if !filter.MayMatch(func(f *types.Field) types.Range { return rows.Find(f.ID).Range(int(row), int(row)+1) }) {
				t.Fatalf("%q passes row %d, and prunes it", text, row)
			}
		}
		if negation, err := Parse("NOT ("+text+")", rows.Field); err == nil && strings.Count(strings.ToUpper(text), "NULL") == strings.Count(text, "is not null") {
			failing := negation.Select(rows, types.Sequence(nil, 0, rows.Len()))
			if all := slices.Sorted(slices.Values(slices.Concat(passing, failing))); !slices.Equal(all, types.Sequence(nil, 0, rows.Len())) {
				t.Fatalf("%q passes rows %v, and its negation %v", text, passing, failing)
			}
		}
	})
}
