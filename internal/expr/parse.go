package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nilas-io/nilas/internal/types"
)

const maxNesting = 200

var tokenSyntax = regexp.MustCompile(`^(?:'(?:[^']|'')*'|(?:"(?:[^"]|"")*"|` + "`[^`]*`" + `|[\pL_][\pL\pN_]*)|-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|<>|[<>!=]=|[<>=(),.])`)

// Parse reads a SQL condition on the columns of a schema: comparisons, AND, OR,
// NOT, IN, BETWEEN, IS NULL and LIKE 'prefix%'.
func Parse(text string, schema *types.Field) (*Filter, error) {
	p := &parser{schema: schema, rest: text}
	p.next()
	f := p.junction(true, false, 0)
	if p.token != "" {
		p.expected("AND, OR or the end")
	}
	if p.err != nil {
		return nil, fmt.Errorf("in the filter, at character %d: %w", len([]rune(text[:len(text)-p.errAt]))+1, p.err)
	}
	f.schema = schema.Project(types.IDs(f.Columns())...)
	return f, nil
}

// A parser keeps its first error, and from then on sees no more tokens.
type parser struct {
	schema      *types.Field
	token, rest string
	err         error
	errAt       int // from the end
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.errAt = err, len(p.token)+len(p.rest)
	}
	p.token, p.rest = "", ""
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.token != "" {
		found = types.Excerpt([]byte(p.token))
	}
	p.fail(fmt.Errorf("expected %s, found %s", what, found))
}

func (p *parser) next() {
	p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	p.token = tokenSyntax.FindString(p.rest)
	if p.rest = p.rest[len(p.token):]; p.token == "" && p.rest != "" {
		p.fail(fmt.Errorf("cannot read %s", types.Excerpt([]byte(p.rest))))
	}
}

func (p *parser) accept(word string) bool {
	found := strings.EqualFold(p.token, word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.expected(word)
	}
}

// junction reads terms joined by OR, or by AND, and returns them or their negation.
func (p *parser) junction(or, negated bool, depth int) *Filter {
	f := &Filter{any: or != negated}
	for more := true; more; {
		if or {
			f.parts, more = append(f.parts, p.junction(false, negated, depth)), p.accept("OR")
		} else {
			f.parts, more = append(f.parts, p.term(negated, depth)), p.accept("AND")
		}
	}
	if len(f.parts) == 1 {
		return f.parts[0]
	}
	return f
}

func (p *parser) term(negated bool, depth int) *Filter {
	if depth > maxNesting {
		p.fail(fmt.Errorf("it is nested more than %d deep", maxNesting))
		return nil
	}
	switch {
	case p.accept("NOT"):
		return p.term(!negated, depth+1)
	case p.accept("TRUE"):
		return &Filter{any: negated}
	case p.accept("FALSE"):
		return &Filter{any: !negated}
	case p.accept("("):
		f := p.junction(true, negated, depth+1)
		p.expect(")")
		return f
	}
	column := p.column()
	if column == nil {
		return nil
	}
	if p.accept("IS") {
		negated = negated != p.accept("NOT")
		p.expect("NULL")
		if negated {
			return &Filter{column: column, intervals: []interval{everything}}
		}
		return &Filter{column: column, null: true}
	}
	if !column.Ordered() {
		p.fail(fmt.Errorf("column %s is a %s, which can be tested only with IS NULL", column.Name, column.TypeName()))
	}
	negated = negated != p.accept("NOT")
	f := &Filter{column: column, intervals: p.condition(column)}
	if negated {
		f.intervals = complement(f.intervals)
	}
	return f
}

func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func (p *parser) column() *types.Field {
	start, path := *p, ""
	for more := true; more; more = p.accept(".") {
		name := p.token
		switch {
		case name == "" || strings.ContainsAny(name[:1], "'-.0123456789<>=!(),"):
			p.expected("a column")
			return nil
		case name[0] == '"' || name[0] == '`':
			name = unquote(name)
		}
		path += "." + name
		p.next()
	}
	column, err := p.schema.Column(path[1:])
	if err != nil {
		*p = start
		p.fail(err)
	}
	return column
}

func (p *parser) condition(column *types.Field) []interval {
	operator := strings.ToUpper(p.token)
	switch operator {
	case "=", "==", "!=", "<>", "<", "<=", ">", ">=":
		p.next()
		return compare(operator, point(column, p.literal(column)))
	case "BETWEEN":
		p.next()
		low := point(column, p.literal(column)).low
		p.expect("AND")
		if high := point(column, p.literal(column)).high; types.Compare(low, high) <= 0 {
			return []interval{{low: low, high: high}}
		}
		return nil
	case "IN":
		p.next()
		p.expect("(")
		var values []types.Value
		for more := true; more; more = p.accept(",") {
			values = append(values, p.literal(column))
		}
		p.expect(")")
		return in(column, values).intervals
	case "LIKE":
		p.next()
		return p.like(column)
	}
	if column.Kind != types.Boolean {
		p.expected("a comparison, IN, BETWEEN, LIKE or IS")
	}
	return []interval{point(column, types.Value{Word: 1})}
}

func compare(operator string, equal interval) []interval {
	switch operator {
	case "!=", "<>":
		return complement([]interval{equal})
	case "<":
		return []interval{{low: types.Null, high: equal.low, openHigh: true}}
	case "<=":
		return []interval{{low: types.Null, high: equal.high}}
	case ">":
		return []interval{{low: equal.high, openLow: true, high: types.Null}}
	case ">=":
		return []interval{{low: equal.low, high: types.Null}}
	}
	return []interval{equal}
}

var likeSyntax = regexp.MustCompile(`(?s)^'((?:[^%_\\]|\\.)*)(%?)'$`)
var likeEscape = regexp.MustCompile(`(?s)\\(.)`)

func (p *parser) like(column *types.Field) []interval {
	m := likeSyntax.FindStringSubmatch(p.token)
	if m == nil || column.Kind != types.String {
		p.fail(errors.New(`LIKE takes a string column and a pattern such as 'prefix%', with \_ and \% for those characters`))
		return nil
	}
	p.next()
	prefix := types.Value{Bytes: []byte(likeEscape.ReplaceAllString(unquote("'"+m[1]+"'"), "$1"))}
	if m[2] == "" {
		return []interval{point(column, prefix)}
	}
	return []interval{{low: prefix, high: column.AfterPrefix(prefix.Bytes), openHigh: true}}
}

func (p *parser) literal(column *types.Field) types.Value {
	for _, label := range []string{"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"} {
		p.accept(label)
	}
	text := p.token
	switch {
	case strings.EqualFold(text, "NULL"):
		p.fail(errors.New("no comparison with NULL is true; write IS NULL"))
	case strings.EqualFold(text, "TRUE") || strings.EqualFold(text, "FALSE"):
		text = strings.ToLower(text)
	case strings.HasPrefix(text, "'"):
		text = unquote(text)
	case !strings.ContainsAny(text, "0123456789") || !strings.ContainsAny(text[:1], "-.0123456789"):
		p.expected("a number, or text in 'single quotes'")
	case column.Kind == types.String:
		p.fail(fmt.Errorf("column %s is a string, so write %s in single quotes", column.Name, text))
	}
	if p.err != nil {
		return types.Value{}
	}
	v, err := Literal(column, text)
	if err != nil {
		p.fail(fmt.Errorf("column %s: %w", column.Name, err))
	}
	p.next()
	return v
}

// Literal reads a value that a user typed for a column. Beyond what a record may
// hold, a timestamp may be a date, and is in UTC if it has no offset.
func Literal(column *types.Field, text string) (types.Value, error) {
	if s, ok := types.ParseStamp([]byte(text)); ok && column.Kind.IsTimestamp() && !s.IsZoned {
		if word, err := s.In(column.Kind); err == nil {
			return types.Value{Word: word}, nil
		}
	}
	return column.Parse([]byte(text))
}
