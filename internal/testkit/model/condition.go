package model

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Truth is one of SQL's three, ordered so that AND is the least and OR the greatest.
type Truth int

// The truth values.
const (
	False Truth = iota - 1
	Unknown
	True
)

func truth(b bool) Truth {
	if b {
		return True
	}
	return False
}

// A Condition is a filter's text and its meaning.
type Condition struct {
	SQL   string
	Holds func(Row) Truth
}

// Filter returns the rows that c is true of.
func (c Condition) Filter(rows []Row) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return c.Holds(row) != True })
}

// compare orders two values of a column that are not null.
func (c Column) compare(a, b any) int {
	x, y := fmt.Sprint(a), fmt.Sprint(b)
	switch {
	case c.Type == "float" || c.Type == "double":
		p, _ := strconv.ParseFloat(x, 64)
		q, _ := strconv.ParseFloat(y, 64)
		return cmp.Compare(-q, -p) // which puts NaN last
	case c.Type == "int" || c.Type == "long" || strings.HasPrefix(c.Type, "decimal"):
		p, _ := new(big.Rat).SetString(x)
		q, _ := new(big.Rat).SetString(y)
		return p.Cmp(q)
	case strings.HasPrefix(c.Type, "timestamp"):
		p, _ := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(x, "Z"))
		q, _ := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(y, "Z"))
		return p.Compare(q)
	case c.Type == "binary" || strings.HasPrefix(c.Type, "fixed"):
		p, _ := base64.StdEncoding.DecodeString(x)
		q, _ := base64.StdEncoding.DecodeString(y)
		return bytes.Compare(p, q)
	}
	return strings.Compare(x, y)
}

func literal(value any) string {
	if text, ok := value.(string); ok {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return fmt.Sprint(value)
}

// RandomCondition returns a condition on the columns, nested up to the given depth.
func RandomCondition(r *rand.Rand, columns []Column, depth int) Condition {
	if depth == 0 || r.IntN(3) == 0 {
		return oneOf(r, columns...).predicate(r)
	}
	a, b := RandomCondition(r, columns, depth-1), RandomCondition(r, columns, depth-1)
	return oneOf(r,
		Condition{"(" + a.SQL + " AND " + b.SQL + ")", func(row Row) Truth { return min(a.Holds(row), b.Holds(row)) }},
		Condition{"(" + a.SQL + " OR " + b.SQL + ")", func(row Row) Truth { return max(a.Holds(row), b.Holds(row)) }},
		Condition{"NOT (" + a.SQL + ")", func(row Row) Truth { return -a.Holds(row) }})
}

func (c Column) predicate(r *rand.Rand) Condition {
	if strings.Contains(c.Type, "<") || r.IntN(8) == 0 {
		return oneOf(r,
			Condition{c.Name + " IS NULL", func(row Row) Truth { return truth(row[c.Name] == nil) }},
			Condition{c.Name + " IS NOT NULL", func(row Row) Truth { return truth(row[c.Name] != nil) }})
	}
	x, y := c.Value(r), c.Value(r)
	tests := map[string]func(v any) bool{
		"= " + literal(x):  func(v any) bool { return c.compare(v, x) == 0 },
		"<> " + literal(x): func(v any) bool { return c.compare(v, x) != 0 },
		"< " + literal(x):  func(v any) bool { return c.compare(v, x) < 0 },
		"<= " + literal(x): func(v any) bool { return c.compare(v, x) <= 0 },
		"> " + literal(x):  func(v any) bool { return c.compare(v, x) > 0 },
		">= " + literal(x): func(v any) bool { return c.compare(v, x) >= 0 },

		"IN (" + literal(x) + ", " + literal(y) + ")":     func(v any) bool { return c.compare(v, x) == 0 || c.compare(v, y) == 0 },
		"NOT IN (" + literal(x) + ", " + literal(y) + ")": func(v any) bool { return c.compare(v, x) != 0 && c.compare(v, y) != 0 },
		"BETWEEN " + literal(x) + " AND " + literal(y):    func(v any) bool { return c.compare(v, x) >= 0 && c.compare(v, y) <= 0 },
	}
	if c.Type == "string" {
		letters := []rune(x.(string))
		prefix := string(letters[:min(len(letters), r.IntN(3))])
		tests["LIKE "+literal(prefix+"%")] = func(v any) bool { return strings.HasPrefix(v.(string), prefix) }
	}
	text := oneOf(r, slices.Sorted(maps.Keys(tests))...)
	return Condition{c.Name + " " + text, func(row Row) Truth {
		if row[c.Name] == nil {
			return Unknown
		}
		return truth(tests[text](row[c.Name]))
	}}
}

// Replay applies change events to rows, and fails unless each one's before is
// the key's row and differs from its after.
func (t *Table) Replay(rows, events []Row) ([]Row, error) {
	byKey, touched := map[string]Row{}, map[string]bool{}
	for _, row := range rows {
		byKey[t.KeyOf(row)] = row
	}
	for _, event := range events {
		before, _ := event["before"].(Row)
		after, _ := event["after"].(Row)
		op, key := "u", t.KeyOf(after)
		if before == nil {
			op = "c"
		} else if after == nil {
			op, key = "d", t.KeyOf(before)
		}
		if event["op"] != op || touched[key] || Canonical(byKey[key]) != Canonical(before) || Canonical(before) == Canonical(after) {
			return nil, errors.New("the event " + Canonical(event) + " does not follow from " + Canonical(byKey[key]))
		}
		if byKey[key], touched[key] = after, true; after == nil {
			delete(byKey, key)
		}
	}
	return slices.Collect(maps.Values(byKey)), nil
}
