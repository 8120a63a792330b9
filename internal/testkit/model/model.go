// Package model is what tests judge nilas by: a keyed table as a plain map, and
// random histories of records for it. It shares no code with the product.
package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// A Row is a JSON object, with json.Number for numbers.
type Row = map[string]any

// A Table applies records one at a time, by the rules that nilas documents.
type Table struct {
	Key     []string
	OrderBy string
	// Changed, if not nil, gathers the keys whose row or tombstone has been set.
	Changed map[string]bool
	entries map[string]entry
}

type entry struct {
	row     Row // nil for a tombstone
	version int64
}

// DeleteColumn being "d" marks a record as a delete.
const DeleteColumn = "op"

// KeyOf spells a row's key.
func (t *Table) KeyOf(row Row) string {
	var key []any
	for _, name := range t.Key {
		key = append(key, row[name])
	}
	return Canonical(key)
}

// Apply takes one upsert or delete.
func (t *Table) Apply(record Row) {
	if t.entries == nil {
		t.entries = map[string]entry{}
	}
	next := entry{row: record}
	if t.OrderBy != "" {
		next.version, _ = strconv.ParseInt(fmt.Sprint(record[t.OrderBy]), 10, 64)
	}
	if record[DeleteColumn] == "d" {
		next.row = nil
	}
	if old, known := t.entries[t.KeyOf(record)]; !known || next.version >= old.version {
		t.set(record, next)
	}
}

func (t *Table) set(key Row, e entry) {
	if t.entries[t.KeyOf(key)] = e; t.Changed != nil {
		t.Changed[t.KeyOf(key)] = true
	}
}

// Remove takes a delete that has no version.
func (t *Table) Remove(key Row) {
	if old, known := t.entries[t.KeyOf(key)]; known && old.row != nil {
		t.set(key, entry{version: old.version})
	}
}

// Correct replaces the rows in a scope by others, whatever their versions, but
// leaves alone the keys in Changed, which has been gathered since the table had
// the rows before. Without versions there are no tombstones, so a key that has
// no row then or now has not changed.
func (t *Table) Correct(before, replacements []Row, inScope func(Row) bool) {
	changed, had := t.Changed, map[string]bool{}
	t.Changed = nil
	for _, row := range before {
		if had[t.KeyOf(row)] = true; inScope(row) && !changed[t.KeyOf(row)] {
			t.Remove(row)
		}
	}
	for _, row := range replacements {
		if key := t.KeyOf(row); !changed[key] || t.OrderBy == "" && !had[key] && t.entries[key].row == nil {
			delete(t.entries, key)
			t.Apply(row)
		}
	}
}

// Rows returns the live rows, in the order of their keys' text.
func (t *Table) Rows() (rows []Row) {
	for _, key := range slices.Sorted(maps.Keys(t.entries)) {
		if row := t.entries[key].row; row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

// Canonical spells a JSON value so that equal values are equal text. A null
// field equals a missing one, and numbers go by their exact value.
func Canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case Row:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name] != nil {
				parts = append(parts, name+":"+Canonical(value[name]))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, Canonical(element))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case json.Number:
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return string(value)
		}
		exact, _ := new(big.Rat).SetString(string(value))
		return exact.RatString()
	case string:
		return strconv.Quote(value)
	}
	return fmt.Sprint(value)
}

// Diff describes how two multisets of rows differ, or returns "".
func Diff(got, want []Row) string {
	balance := map[string]int{}
	for _, row := range got {
		balance[Canonical(row)]++
	}
	for _, row := range want {
		balance[Canonical(row)]--
	}
	maps.DeleteFunc(balance, func(_ string, n int) bool { return n == 0 })
	if len(balance) == 0 {
		return ""
	}
	report := fmt.Sprintf("got %d rows, want %d; %d differ:", len(got), len(want), len(balance))
	for _, row := range slices.Sorted(maps.Keys(balance))[:min(len(balance), 6)] {
		report += fmt.Sprintf("\n%+d %s", balance[row], row)
	}
	return report
}

// Lines returns rows as JSON Lines.
func Lines(rows ...Row) []byte {
	var out bytes.Buffer
	for _, row := range rows {
		if err := json.NewEncoder(&out).Encode(row); err != nil {
			panic(err)
		}
	}
	return out.Bytes()
}

// Parse reads JSON Lines, and panics on anything else.
func Parse(lines []byte) (rows []Row) {
	decoder := json.NewDecoder(bytes.NewReader(lines))
	decoder.UseNumber()
	for decoder.More() {
		var row Row
		if err := decoder.Decode(&row); err != nil {
			panic(fmt.Sprintf("%v in %.200s", err, lines[decoder.InputOffset():]))
		}
		rows = append(rows, row)
	}
	return rows
}

// Int returns a number as a row holds it.
func Int[T ~int | ~int32 | ~int64](n T) json.Number {
	return json.Number(strconv.FormatInt(int64(n), 10))
}
