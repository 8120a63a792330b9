package types

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// ArrowSchema returns a schema in Arrow's terms, with field IDs as Parquet's
// Arrow readers give them.
func (f *Field) ArrowSchema() *arrow.Schema { return arrow.NewSchema(f.arrowFields(), nil) }

func (f *Field) arrowFields() []arrow.Field {
	fields := make([]arrow.Field, len(f.Children))
	for i, c := range f.Children {
		fields[i] = arrow.Field{Name: c.Name, Type: c.arrowType(), Nullable: !c.Required}
		if c.ID > 0 {
			fields[i].Metadata = arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(c.ID)})
		}
	}
	return fields
}

func (f *Field) arrowType() arrow.DataType {
	switch f.Kind {
	case Decimal:
		return &arrow.Decimal128Type{Precision: int32(f.Precision), Scale: int32(f.Scale)}
	case Fixed:
		return &arrow.FixedSizeBinaryType{ByteWidth: f.Size}
	case Struct:
		return arrow.StructOf(f.arrowFields()...)
	case List:
		return arrow.ListOfField(f.arrowFields()[0])
	case Map:
		parts := f.arrowFields()
		return arrow.MapOfFields(parts[0], parts[1])
	}
	return kinds[f.Kind].arrow
}

// Arrow turns a batch into a record batch of its ArrowSchema, in place where it
// can, so v is of no more use. release is called when Arrow has done with v's memory.
func (v *Vector) Arrow(schema *arrow.Schema, release func()) arrow.RecordBatch {
	owner := &lease{release: release}
	defer owner.buffer(nil).Release()
	columns := make([]arrow.Array, len(v.Children))
	for i, c := range v.Children {
		data := c.arrowData(schema.Field(i).Type, owner)
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecordBatch(schema, columns, int64(v.Len()))
}

// A lease is the allocator of a batch's buffers, which only counts them back in.
type lease struct {
	memory.Allocator
	out     atomic.Int32
	release func()
}

func (l *lease) buffer(data []byte) *memory.Buffer {
	l.out.Add(1)
	return memory.NewBufferWithAllocator(data, l)
}

func (l *lease) Free([]byte) {
	if l.out.Add(-1) == 0 {
		l.release()
	}
}

func (v *Vector) arrowData(t arrow.DataType, owner *lease) arrow.ArrayData {
	nulls, parts := 0, [][]byte{nil}
	if v.FirstNull() >= 0 {
		parts[0], nulls = packBits(v.Valid), bytes.Count(v.Valid, []byte{0})
	}
	var children []arrow.ArrayData
	switch f := v.Field; {
	case f.Kind == Unknown:
		parts[0] = nil
	case f.Kind == Map:
		entries := Vector{Field: &Field{Kind: Struct}, Valid: v.Children[0].Valid, Children: v.Children}
		parts, children = append(parts, Cast[byte](v.Offsets)), append(children, entries.arrowData(t.(*arrow.MapType).Elem(), owner))
	case f.Nested():
		for i, c := range v.Children {
			children = append(children, c.arrowData(t.(arrow.NestedType).Fields()[i].Type, owner))
		}
		if f.Kind == List {
			parts = append(parts, Cast[byte](v.Offsets))
		}
	case f.InWords() || f.Kind == Decimal || f.Size > 0:
		parts = append(parts, v.arrowValues())
	default:
		parts = append(parts, Cast[byte](v.Offsets), v.Data)
	}
	buffers := make([]*memory.Buffer, len(parts))
	for i, part := range parts {
		if part != nil || i > 0 {
			buffers[i] = owner.buffer(part)
			defer buffers[i].Release()
		}
	}
	for _, c := range children {
		defer c.Release()
	}
	return array.NewData(t, v.Len(), buffers, children, nulls, 0)
}

func packBits[T byte | int64](flags []T) []byte {
	packed := make([]byte, (len(flags)+7)/8)
	for i, flag := range flags {
		packed[i/8] |= byte(flag) << (i % 8)
	}
	return packed
}

// arrowValues lays out values of a fixed width, mostly in the memory of v.Words.
func (v *Vector) arrowValues() []byte {
	f, narrow := v.Field, Cast[uint32](v.Words)
	switch {
	case f.Kind == Boolean:
		return packBits(v.Words)
	case f.Kind == Decimal:
		words := v.Words
		v.Words, _ = Extend(v.Words, 2*v.Len()-len(words))
		for i := v.Len() - 1; i >= 0; i-- {
			var hi int64
			var lo uint64
			if len(words) > 0 {
				hi, lo = words[i]>>63, uint64(words[i])
			} else if v.Valid[i] != 0 {
				hi, lo = f.halves(Value{Bytes: v.Bytes(i)})
			}
			v.Words[2*i], v.Words[2*i+1] = int64(lo), hi
		}
	case f.Size > 0 && v.FirstNull() < 0:
		return v.Data
	case f.Size > 0:
		spread := make([]byte, f.Size*v.Len())
		for i := range v.Len() {
			copy(spread[i*f.Size:], v.Bytes(i))
		}
		return spread
	case f.Kind == Double:
		for i, word := range v.Words {
			v.Words[i] = flipNegative(word)
		}
	case f.Kind == Float:
		for i, word := range v.Words {
			narrow[i] = math.Float32bits(float32(WordFloat(word)))
		}
		return Cast[byte](narrow[:v.Len()])
	case kinds[f.Kind].width == 4:
		for i, word := range v.Words {
			narrow[i] = uint32(word)
		}
		return Cast[byte](narrow[:v.Len()])
	}
	return Cast[byte](v.Words)
}

// FromArrow returns the field that holds an Arrow type's values. like, which
// may be nil, is the column that they are for.
func FromArrow(name string, t arrow.DataType, like *Field) (*Field, error) {
	f := &Field{Kind: Unknown}
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return FromArrow(name, t.ValueType, like)
	case *arrow.Decimal128Type:
		f = &Field{Kind: Decimal, Precision: int(t.Precision), Scale: int(t.Scale)}
	case *arrow.FixedSizeBinaryType:
		f = &Field{Kind: Fixed, Size: t.ByteWidth}
	case *arrow.TimestampType:
		if f.Kind = Timestamp; t.Unit == arrow.Nanosecond {
			f.Kind = TimestampNs
		}
		if t.TimeZone != "" {
			f.Kind++
		}
	case *arrow.MapType:
		return nestedFromArrow(name, Map, []arrow.Field{{Name: "key", Type: t.KeyType()}, {Name: "value", Type: t.ItemType()}}, like)
	case arrow.ListLikeType:
		return nestedFromArrow(name, List, []arrow.Field{{Name: "element", Type: t.Elem()}}, like)
	case *arrow.StructType:
		return nestedFromArrow(name, Struct, t.Fields(), like)
	default:
		k, ok := arrowKinds[t.ID()]
		if !ok || k == UUID && !arrow.TypeEqual(t, kinds[UUID].arrow) {
			return nil, fmt.Errorf("column %s: no Iceberg type holds Arrow's %s", name, t)
		}
		f = Primitive(k)
	}
	// These are converted value by value, exactly or with an error.
	if like != nil && (f.Kind == Unknown || f.Kind == Long && like.Kind == Int || f.Size == 16 && like.Size == 16 ||
		f.Kind.IsTimestamp() && like.Kind.IsTimestamp() && f.Kind.Zoned() == like.Kind.Zoned()) {
		f = like.Clone()
	}
	f.Name = name
	return f, nil
}

var arrowKinds = map[arrow.Type]Kind{
	arrow.NULL: Unknown, arrow.BOOL: Boolean, arrow.INT8: Int, arrow.INT16: Int, arrow.INT32: Int, arrow.UINT8: Int, arrow.UINT16: Int,
	arrow.INT64: Long, arrow.UINT32: Long, arrow.FLOAT32: Float, arrow.FLOAT64: Double, arrow.DATE32: Date, arrow.TIME64: Time,
	arrow.STRING: String, arrow.LARGE_STRING: String, arrow.STRING_VIEW: String,
	arrow.BINARY: Binary, arrow.LARGE_BINARY: Binary, arrow.BINARY_VIEW: Binary, arrow.EXTENSION: UUID,
}

func nestedFromArrow(name string, kind Kind, fields []arrow.Field, like *Field) (*Field, error) {
	f := &Field{Name: name, Kind: kind}
	for _, field := range fields {
		var twin *Field
		if like != nil {
			twin = like.Child(field.Name)
		}
		c, err := FromArrow(field.Name, field.Type, twin)
		if err != nil {
			return nil, err
		}
		f.Children = append(f.Children, c)
	}
	return f, nil
}
