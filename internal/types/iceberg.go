package types

import (
	"encoding/hex"
	"fmt"
	"math"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// FromIceberg converts a stored schema.
func FromIceberg(schema *iceberg.Schema) (*Field, error) {
	root := schema.AsStruct()
	return FromIcebergField(iceberg.NestedField{Type: &root, Required: true})
}

// FromIcebergField converts one stored field.
func FromIcebergField(stored iceberg.NestedField) (*Field, error) {
	f := new(Field)
	switch t := stored.Type.(type) {
	case iceberg.DecimalType:
		f = &Field{Kind: Decimal, Precision: t.Precision(), Scale: t.Scale()}
	case iceberg.FixedType:
		f = &Field{Kind: Fixed, Size: t.Len()}
	default:
		for int(f.Kind) < len(kinds) && kinds[f.Kind].name != t.Type() && reflect.TypeOf(kinds[f.Kind].iceberg) != reflect.TypeOf(t) {
			f.Kind++
		}
		if int(f.Kind) == len(kinds) {
			return nil, fmt.Errorf("column %s has type %s, which nilas does not support", stored.Name, t)
		}
		f = Primitive(f.Kind)
	}
	f.ID, f.Name, f.Required, f.origin = stored.ID, stored.Name, stored.Required, stored
	if nested, ok := stored.Type.(iceberg.NestedType); ok {
		for _, child := range nested.Fields() {
			c, err := FromIcebergField(child)
			if err != nil {
				return nil, err
			}
			f.Children = append(f.Children, c)
		}
	}
	var err error
	if f.InitialDefault, err = f.parseDefault(stored.InitialDefault); err != nil {
		return nil, err
	}
	f.WriteDefault, err = f.parseDefault(stored.WriteDefault)
	return f, err
}

func (f *Field) parseDefault(stored any) (*Value, error) {
	if stored == nil {
		return nil, nil
	}
	if x, ok := stored.(float64); ok && f.Kind == Long && math.Abs(x) >= 1<<53 { // iceberg-go has rounded it, and would store it so
		return nil, fmt.Errorf("the default of column %s is beyond 2^53, which nilas cannot read exactly", f.Name)
	}
	text := fmt.Append(nil, stored)
	v, err := f.Parse(text)
	if f.Kind == Fixed || f.Kind == Binary { // hexadecimal in a schema
		v.Bytes, err = hex.AppendDecode(nil, text)
	}
	if err != nil {
		return nil, fmt.Errorf("the default of column %s: %w", f.Name, err)
	}
	return &v, nil
}

// Iceberg converts f to its stored form.
func (f *Field) Iceberg() iceberg.NestedField {
	out := f.origin
	out.ID, out.Name, out.Required = f.ID, f.Name, f.Required
	children := make([]iceberg.NestedField, len(f.Children))
	for i, c := range f.Children {
		children[i] = c.Iceberg()
	}
	switch f.Kind {
	case Struct:
		out.Type = &iceberg.StructType{FieldList: children}
	case List:
		e := children[0]
		out.Type = &iceberg.ListType{ElementID: e.ID, Element: e.Type, ElementRequired: e.Required}
	case Map:
		k, v := children[0], children[1]
		out.Type = &iceberg.MapType{KeyID: k.ID, KeyType: k.Type, ValueID: v.ID, ValueType: v.Type, ValueRequired: v.Required}
	case Decimal:
		out.Type = iceberg.DecimalTypeOf(f.Precision, f.Scale)
	case Fixed:
		out.Type = iceberg.FixedTypeOf(f.Size)
	default:
		if out.Type == nil {
			out.Type = kinds[f.Kind].iceberg
		}
	}
	return out
}

// IcebergSchema converts a schema to its stored form.
func (f *Field) IcebergSchema(id int, identifiers []int) *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(id, identifiers, f.Iceberg().Type.(*iceberg.StructType).FieldList...)
}

// Native returns v as iceberg-go holds a partition value.
func (f *Field) Native(v Value) any {
	if v.Null {
		return nil
	}
	switch f.Kind {
	case Boolean:
		return v.Word != 0
	case Int:
		return int32(v.Word)
	case Float:
		return float32(WordFloat(v.Word))
	case Double:
		return WordFloat(v.Word)
	case Decimal:
		return iceberg.Decimal{Val: decimal128.New(f.halves(v)), Scale: f.Scale}
	case Date:
		return iceberg.Date(v.Word)
	case Time:
		return iceberg.Time(v.Word)
	case Timestamp, TimestampTz:
		return iceberg.Timestamp(v.Word)
	case TimestampNs, TimestampTzNs:
		return iceberg.TimestampNano(v.Word)
	case String:
		return string(v.Bytes)
	case UUID:
		return uuid.UUID(v.Bytes)
	case Fixed, Binary:
		return append([]byte{}, v.Bytes...)
	}
	return v.Word
}

// FromNative is the inverse of Native.
func (f *Field) FromNative(x any) (Value, error) {
	switch x := x.(type) {
	case nil:
		return Null, nil
	case iceberg.Decimal:
		return f.decimalOfHalves(x.Val.HighBits(), x.Val.LowBits()), nil
	case iceberg.DecimalLiteral:
		return f.FromNative(iceberg.Decimal(x))
	}
	switch r := reflect.ValueOf(x); {
	case r.Kind() == reflect.Bool:
		return f.Parse(fmt.Append(nil, x))
	case r.CanInt():
		return Value{Word: r.Int()}, nil
	case r.CanFloat():
		return Value{Word: FloatWord(r.Float())}, nil
	case r.Kind() == reflect.String:
		return Value{Bytes: []byte(r.String())}, nil
	case r.Kind() == reflect.Slice || r.Kind() == reflect.Array:
		b := make([]byte, r.Len())
		reflect.Copy(reflect.ValueOf(b), r)
		return f.FromBinary(b)
	}
	return Value{}, fmt.Errorf("a %T is no value of type %s", x, f.TypeName())
}
