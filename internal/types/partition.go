package types

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"
)

// A Spec is a partition spec bound to a schema.
type Spec struct {
	Stored iceberg.PartitionSpec
	Fields []Transform
}

// A Transform derives one partition or sort value from a column.
type Transform struct {
	Source *Field
	Result *Field
	Stored iceberg.Transform
	// Apply maps a value that is not null. It is nil for a transform that nilas
	// does not know. iceberg-go's own boxes each value, which is too slow per row.
	Apply func(Value) Value
}

// A Partition is a spec's values for some rows.
type Partition struct {
	Spec   *Spec `json:"-"`
	Values []Value
	// Key is equal for equal partitions of one table.
	Key string
}

// BindSpec binds a stored spec. source finds a column, present or past, by ID.
func BindSpec(stored iceberg.PartitionSpec, source func(id int) *Field) (*Spec, error) {
	spec := &Spec{Stored: stored}
	for _, pf := range stored.Fields() {
		column := source(pf.SourceID())
		if column == nil { // dropped, and its schema expired
			column = &Field{ID: pf.SourceID(), Kind: Unknown}
		}
		t, err := BindTransform(pf.Transform, column)
		if err != nil {
			return nil, err
		}
		t.Result.ID, t.Result.Name = pf.FieldID, pf.Name
		spec.Fields = append(spec.Fields, t)
	}
	return spec, nil
}

// BindTransform binds a stored transform to its column.
func BindTransform(stored iceberg.Transform, source *Field) (Transform, error) {
	result, err := FromIcebergField(iceberg.NestedField{Type: stored.ResultType(source.Iceberg().Type)})
	t := Transform{Source: source, Result: result, Stored: stored}
	days := func(v Value) int64 {
		if source.Kind == Date {
			return v.Word
		}
		return floorDiv(v.Word, secondsPerDay*source.Kind.PerSecond())
	}
	months := func(v Value) int64 {
		year, month, _ := time.Unix(days(v)*secondsPerDay, 0).UTC().Date()
		return int64(year-1970)*12 + int64(month-1)
	}
	switch stored := stored.(type) {
	case iceberg.IdentityTransform:
		t.Apply = func(v Value) Value { return v }
	case iceberg.VoidTransform:
		t.Apply = func(Value) Value { return Null }
	case iceberg.BucketTransform:
		t.Apply = func(v Value) Value {
			return Value{Word: int64(source.bucketHash(v)&math.MaxInt32) % int64(stored.NumBuckets)}
		}
	case iceberg.TruncateTransform:
		t.Apply = func(v Value) Value { return source.truncate(v, stored.Width) }
	case iceberg.YearTransform:
		t.Apply = func(v Value) Value { return Value{Word: floorDiv(months(v), 12)} }
	case iceberg.MonthTransform:
		t.Apply = func(v Value) Value { return Value{Word: months(v)} }
	case iceberg.DayTransform:
		t.Apply = func(v Value) Value { return Value{Word: days(v)} }
	case iceberg.HourTransform:
		t.Apply = func(v Value) Value { return Value{Word: floorDiv(v.Word, 3600*source.Kind.PerSecond())} }
	}
	if source.Kind == Unknown {
		t.Apply = nil
	}
	return t, err
}

// Of returns the transform of entry i of its source column.
func (t *Transform) Of(column *Vector, i int) Value {
	if column == nil || column.Valid[i] == 0 {
		return Null
	}
	return t.Apply(column.At(i))
}

func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

func (f *Field) bucketHash(v Value) uint32 {
	var scratch [wideSize]byte
	switch {
	case f.Kind == Decimal:
		return murmur3.Sum32(f.AppendTwosComplement(scratch[:0], v, 0))
	case !f.InWords():
		return murmur3.Sum32(v.Bytes)
	case f.Kind.PerSecond() == 1e9: // nanoseconds hash as microseconds
		v.Word = floorDiv(v.Word, 1000)
	}
	return murmur3.Sum32(binary.LittleEndian.AppendUint64(scratch[:0], uint64(v.Word)))
}

func (f *Field) truncate(v Value, width int) Value {
	switch {
	case f.InWords():
		word := floorDiv(v.Word, int64(width)) * int64(width)
		if f.Kind == Int { // wraps at the lower end, as Iceberg's Java library does
			word = int64(int32(word))
		}
		return Value{Word: word}
	case f.Kind == Decimal:
		n := f.unscaled(v)
		return f.decimalOfBig(n.Sub(n, new(big.Int).Mod(n, big.NewInt(int64(width)))))
	}
	return Value{Bytes: f.prefix(v.Bytes, width)}
}

// Partition returns the partition with these values, which it keeps.
func (s *Spec) Partition(values []Value) Partition {
	key := binary.AppendUvarint(nil, uint64(s.Stored.ID()))
	for i, t := range s.Fields {
		key = t.Result.AppendKey(key, values[i])
	}
	return Partition{Spec: s, Values: values, Key: string(key)}
}

// String spells p as name=value pairs.
func (p Partition) String() string {
	parts := make([]string, len(p.Values))
	for i, t := range p.Spec.Fields {
		parts[i] = t.Result.Name + "=" + t.Result.Text(p.Values[i])
	}
	return strings.Join(parts, "/")
}

// PartitionRows are some rows of a batch that share a partition.
type PartitionRows struct {
	Partition Partition
	Rows      []uint32
}

// Split groups the given rows of a batch by partition, keeping their order.
func (s *Spec) Split(batch *Vector, rows []uint32) ([]PartitionRows, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	if len(s.Fields) == 0 {
		return []PartitionRows{{s.Partition(nil), rows}}, nil
	}
	columns := make([]*Vector, len(s.Fields))
	for i, t := range s.Fields {
		if columns[i] = batch.Find(t.Source.ID); t.Apply == nil && columns[i] != nil {
			return nil, fmt.Errorf("nilas cannot write partitions by %s", t.Stored)
		}
	}
	var groups []PartitionRows
	var key []byte
	values, seen := make([]Value, len(s.Fields)), map[string]int{}
	for _, row := range rows {
		key = key[:0]
		for i := range s.Fields {
			values[i] = s.Fields[i].Of(columns[i], int(row))
			key = s.Fields[i].Result.AppendKey(key, values[i])
		}
		group, ok := seen[string(key)]
		if !ok {
			group, seen[string(key)] = len(groups), len(groups)
			own := make([]Value, len(values))
			for i, v := range values {
				own[i] = v.Clone()
			}
			groups = append(groups, PartitionRows{Partition: s.Partition(own)})
		}
		groups[group].Rows = append(groups[group].Rows, row)
	}
	return groups, nil
}

// A Term is one part of a partitioning as users write it: day(ts),
// bucket(16,id) or a bare column.
type Term struct {
	Column    string
	Transform iceberg.Transform
}

var (
	termSyntax  = regexp.MustCompile(`^(\w+)\s*\((.*)\)$`)
	notAvroName = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9_]`)
)

// ParseTerms reads a comma-separated partitioning.
func ParseTerms(text string) ([]Term, error) {
	var terms []Term
	for _, part := range SplitList(text) {
		m := termSyntax.FindStringSubmatch(part)
		if m == nil {
			terms = append(terms, Term{part, iceberg.IdentityTransform{}})
			continue
		}
		name, args := strings.TrimSuffix(strings.ToLower(m[1]), "s"), SplitList(m[2])
		if len(args) == 2 {
			if _, err := strconv.Atoi(args[0]); err != nil { // engines differ on the order
				args[0], args[1] = args[1], args[0]
			}
			name, args = name+"["+args[0]+"]", args[1:]
		}
		transform, err := iceberg.ParseTransform(name)
		if _, unknown := transform.(iceberg.UnknownTransform); err != nil || unknown || len(args) != 1 {
			return nil, fmt.Errorf("cannot partition by %q; write COLUMN, year(COLUMN), month, day, hour or void, bucket(N,COLUMN) or truncate(N,COLUMN)", part)
		}
		terms = append(terms, Term{args[0], transform})
	}
	return terms, nil
}

// NewSpec returns the first partition spec of a table.
func NewSpec(id int, terms []Term, schema *Field) (*Spec, error) {
	var fields []iceberg.PartitionField
	taken := map[string]bool{}
	for i, term := range terms {
		column, err := schema.Column(term.Column)
		if err != nil {
			return nil, err
		}
		if !column.Ordered() || !term.Transform.CanTransform(column.Iceberg().Type) {
			return nil, fmt.Errorf("cannot partition by %s of %s, which is a %s", term.Transform, term.Column, column.TypeName())
		}
		// Manifests use the name in an Avro schema.
		name := notAvroName.ReplaceAllString(term.Column, "_")
		if transform, _, _ := strings.Cut(term.Transform.String(), "["); transform != "identity" {
			name += "_" + transform
		}
		for taken[name] || name != term.Column && schema.Lookup(name) != nil {
			name += "_"
		}
		taken[name] = true
		fields = append(fields, iceberg.PartitionField{
			SourceIDs: []int{column.ID}, FieldID: iceberg.PartitionDataIDStart + i, Name: name, Transform: term.Transform,
		})
	}
	return BindSpec(iceberg.NewPartitionSpecID(id, fields...), func(id int) *Field {
		f, _ := schema.ByID(id)
		return f
	})
}

// String spells s as ParseTerms reads it.
func (s *Spec) String() string {
	parts := make([]string, len(s.Fields))
	for i, t := range s.Fields {
		switch name, n, sized := strings.Cut(strings.TrimSuffix(t.Stored.String(), "]"), "["); {
		case name == "identity":
			parts[i] = t.Source.Name
		case sized:
			parts[i] = fmt.Sprintf("%s(%s,%s)", name, n, t.Source.Name)
		default:
			parts[i] = fmt.Sprintf("%s(%s)", name, t.Source.Name)
		}
	}
	return strings.Join(parts, ",")
}
