package output

import (
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/nilas-io/nilas/internal/types"
)

// Columns are as wide as the widest of the first so many rows, or of any before.
const measuredRows = 1000

type table struct {
	out     io.Writer
	widths  []int
	numeric []bool
	waiting [][]string
}

func newTable(out io.Writer, schema *types.Field) *table {
	t := &table{out: out, widths: make([]int, len(schema.Children)), waiting: [][]string{nil}}
	for _, f := range schema.Children {
		t.waiting[0], t.numeric = append(t.waiting[0], printable(f.Name)), append(t.numeric, f.Kind >= types.Int && f.Kind <= types.Decimal)
	}
	return t
}

// printable escapes what would move a terminal's cursor or change its state.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}

func cellOf(v *types.Vector, row int) string {
	if v.Valid[row] == 0 {
		return "null"
	}
	return printable(string(v.AppendText(nil, row)))
}

func (t *table) Prepare(rows *types.Vector) func() error {
	return func() error {
		for row := range rows.Len() {
			cells := make([]string, len(rows.Children))
			for i, c := range rows.Children {
				cells[i] = cellOf(c, row)
			}
			t.waiting = append(t.waiting, cells)
		}
		if len(t.waiting) < measuredRows {
			return nil
		}
		return t.Flush()
	}
}

func (t *table) Flush() error {
	for _, cells := range t.waiting {
		for i, cell := range cells {
			t.widths[i] = max(t.widths[i], uniseg.StringWidth(cell))
		}
	}
	var text strings.Builder
	for _, cells := range t.waiting {
		for i, cell := range cells {
			if padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)); t.numeric[i] {
				cells[i] = padding + cell
			} else if i < len(cells)-1 {
				cells[i] = cell + padding
			}
		}
		text.WriteString(strings.Join(cells, "  ") + "\n")
	}
	t.waiting = nil
	_, err := io.WriteString(t.out, text.String())
	return err
}

func (t *table) Close() error { return t.Flush() }

// Record prints one row as a table with a line for each column.
func Record(out io.Writer, rows *types.Vector) error {
	t := &table{out: out, widths: make([]int, 2), numeric: make([]bool, 2)}
	for _, c := range rows.Children {
		t.waiting = append(t.waiting, []string{printable(c.Field.Name), cellOf(c, 0)})
	}
	return t.Flush()
}
