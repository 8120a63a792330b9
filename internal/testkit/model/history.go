package model

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Column has a type, as --type spells it, and a source of values in the one
// spelling that nilas prints.
type Column struct {
	Name, Type string
	Value      func(*rand.Rand) any
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func digits(r *rand.Rand, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = oneOf(r, '9', byte('0'+r.IntN(10)))
	}
	return string(b)
}

func decimal(precision, scale int) func(*rand.Rand) any {
	return func(r *rand.Rand) any {
		whole := strings.TrimLeft(digits(r, r.IntN(precision-scale+1)), "0")
		if whole == "" {
			return json.Number("0." + digits(r, scale))
		}
		return json.Number(oneOf(r, "", "-") + whole + "." + digits(r, scale))
	}
}

// moment is within a few days of 1970, or of 2026, so that partitions are few.
func moment(r *rand.Rand, unit time.Duration) time.Time {
	base := oneOf(r, time.Unix(0, 0), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	return base.Add(oneOf(r, 0, -unit, time.Duration(r.Int64N(int64(6*time.Hour)))-3*time.Hour, 40*24*time.Hour)).Truncate(unit).UTC()
}

func stamp(unit time.Duration, zone string) func(*rand.Rand) any {
	return func(r *rand.Rand) any { return moment(r, unit).Format("2006-01-02T15:04:05.999999999") + zone }
}

func blob(size func(*rand.Rand) int) func(*rand.Rand) any {
	return func(r *rand.Rand) any {
		b := make([]byte, size(r))
		for i := range b {
			b[i] = oneOf(r, 0, 0xff, 0xff, byte(r.UintN(256)))
		}
		return base64.StdEncoding.EncodeToString(b)
	}
}

func text(r *rand.Rand) any {
	return oneOf(r, "", "a", "Zürich", "北京市朝阳区", "tab\t\"quote\"\\", strings.Repeat("\U0010FFFF", 20), strings.Repeat("é", 70)+digits(r, 1), "item-"+digits(r, 3))
}

func integer(r *rand.Rand) any {
	return Int(oneOf(r, r.Int32N(20)-10, r.Int32N(2000)-1000, math.MaxInt32, math.MinInt32+100))
}

func orNull(r *rand.Rand, value func(*rand.Rand) any) any {
	if r.IntN(5) == 0 {
		return nil
	}
	return value(r)
}

func list(element func(*rand.Rand) any) func(*rand.Rand) any {
	return func(r *rand.Rand) any {
		elements := []any{}
		for range r.IntN(4) {
			elements = append(elements, orNull(r, element))
		}
		return elements
	}
}

func point(r *rand.Rand) any { return Row{"x": orNull(r, integer), "tags": orNull(r, list(text))} }

// Columns has one of each type that every engine reads.
var Columns = []Column{
	{"flag", "boolean", func(r *rand.Rand) any { return r.IntN(2) == 0 }},
	{"small", "int", integer},
	{"big", "long", func(r *rand.Rand) any { return Int(oneOf(r, r.Int64N(100)-50, r.Int64(), math.MaxInt64, -1<<53-1)) }},
	{"single", "float", func(r *rand.Rand) any {
		return oneOf[any](r, json.Number(fmt.Sprint(float64(r.IntN(4000)-2000)/8)), json.Number("0.5"), json.Number("-0.0"), "-Infinity")
	}},
	{"real", "double", func(r *rand.Rand) any {
		x := json.Number(strconv.FormatFloat(r.NormFloat64()*math.Pow(10, float64(r.IntN(40)-20)), 'g', -1, 64))
		return oneOf[any](r, x, x, x, x, x, json.Number("0"), "NaN", "Infinity")
	}},
	{"price", "decimal(9,2)", decimal(9, 2)},
	{"amount", "decimal(18,6)", decimal(18, 6)},
	{"huge", "decimal(38,10)", decimal(38, 10)},
	{"day", "date", func(r *rand.Rand) any { return moment(r, time.Second).Format(time.DateOnly) }},
	{"local", "timestamp", stamp(time.Microsecond, "")},
	{"instant", "timestamptz", stamp(time.Microsecond, "Z")},
	{"name", "string", text},
	{"token", "uuid", func(r *rand.Rand) any {
		return fmt.Sprintf("%08x-0000-4000-8000-%012x", oneOf(r, 0, 0xffffffff, 0x7fffffff), r.IntN(30))
	}},
	{"code", "fixed[3]", blob(func(*rand.Rand) int { return 3 })},
	{"bytes", "binary", blob(func(r *rand.Rand) int { return oneOf(r, 0, 1, 2, 70) })},
	{"point", "struct<x:int,tags:list<string>>", point},
	{"path", "list<struct<x:int,tags:list<string>>>", list(point)},
	{"grid", "list<list<int>>", list(list(integer))},
	{"labels", "map<string,struct<x:int,tags:list<string>>>", func(r *rand.Rand) any {
		entries := Row{}
		for range r.IntN(3) {
			entries[text(r).(string)] = point(r)
		}
		return entries
	}},
}

// TimeColumn is of a type that Spark lacks.
var TimeColumn = Column{"clock", "time", func(r *rand.Rand) any { return moment(r, time.Microsecond).Format("15:04:05.999999") }}

// NanoColumns are of types that Spark and format version 2 lack.
var NanoColumns = []Column{{"local_ns", "timestamp_ns", stamp(time.Nanosecond, "")}, {"instant_ns", "timestamptz_ns", stamp(time.Nanosecond, "Z")}}

// Partitionings use every transform, and none.
var Partitionings = []string{
	"", "flag,day", "bucket(3,id)", "bucket(2,name),bucket(2,price),bucket(2,instant)", "bucket(2,token),bucket(2,bytes),bucket(2,huge)",
	"truncate(1000,small)", "truncate(1,name)", "year(day),month(instant)", "day(local)", "hour(instant)", "void(small),truncate(100000000,price)",
}

// A History is a random table definition, and a source of records for it.
type History struct {
	Table
	Columns []Column
	Random  *rand.Rand
	// Keys is how many keys the records have between them.
	Keys int

	records int
}

// NewHistory picks a key, and whether there is an ordering column.
func NewHistory(seed uint64, columns ...[]Column) *History {
	r := rand.New(rand.NewPCG(seed, 0))
	h := &History{Columns: slices.Concat(columns...), Random: r, Keys: oneOf(r, 20, 300, 300)}
	h.Key, h.OrderBy = [][]string{{"id"}, {"region", "id"}, {"ref"}}[seed%3], oneOf(r, "version", "version", "")
	return h
}

// Types returns the declarations of the history's columns.
func (h *History) Types() (declared []string) {
	for _, c := range h.Columns {
		declared = append(declared, c.Name+"="+c.Type)
	}
	return append(declared, "id=long", "version=long", DeleteColumn+"=string")
}

// Flags returns those of nilas ingest that define the table.
func (h *History) Flags() []string {
	return []string{"--key=" + strings.Join(h.Key, ","), "--order-by=" + h.OrderBy, "--delete-when=op=d", "--type=" + strings.Join(h.Types(), ",")}
}

// RandomKey returns a row of only a key.
func (h *History) RandomKey() Row {
	n := h.Random.IntN(h.Keys)
	all, key := Row{"id": Int(n - 5), "region": []string{"", "a", "ab"}[n%3], "ref": fmt.Sprint("order/", n)}, Row{}
	if len(h.Key) > 1 {
		all["id"] = Int(n / 3)
	}
	for _, name := range h.Key {
		key[name] = all[name]
	}
	return key
}

// Record returns the next record. A fifth are late, ties are common, and a
// delete has only its key and version.
func (h *History) Record() Row {
	r, record := h.Random, h.RandomKey()
	h.records++
	if record["version"] = Int(h.records / 4); r.IntN(5) == 0 {
		record["version"] = Int(r.IntN(h.records/4+1) - 2)
	}
	if r.IntN(6) == 0 {
		record[DeleteColumn] = "d"
		return record
	}
	if record["id"] == nil {
		record["id"] = Int(r.IntN(50))
	}
	for _, c := range h.Columns {
		if value := orNull(r, c.Value); value != nil || r.IntN(2) == 0 {
			record[c.Name] = value
		}
	}
	return record
}

// Batch returns the next records, and applies them to the model.
func (h *History) Batch(n int) (records []Row) {
	for range n {
		records = append(records, h.Record())
		h.Apply(records[len(records)-1])
	}
	return records
}
