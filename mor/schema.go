package mor

import (
	"math"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/types"
)

// element returns the Parquet form that the Iceberg spec gives f, without its children.
func element(f *types.Field) format.SchemaElement {
	e := format.SchemaElement{Name: f.Name, FieldID: int32(f.ID), RepetitionType: thrift.New(format.Optional)}
	if f.Required {
		e.RepetitionType.Set(format.Required)
	}
	annotate := func(logical format.LogicalTypeValue, converted ...deprecated.ConvertedType) {
		if e.LogicalType.Value = logical; len(converted) > 0 {
			e.ConvertedType.Set(converted[0])
		}
	}
	if !f.Nested() {
		e.Type.Set(physicalType(f))
		if e.Type.V == format.FixedLenByteArray {
			e.TypeLength.Set(int32(fixedLength(f)))
		}
	}
	micros, nanos := format.TimeUnit{Value: &format.MicroSeconds{}}, format.TimeUnit{Value: &format.NanoSeconds{}}
	switch f.Kind {
	case types.Decimal:
		annotate(&format.DecimalType{Scale: int32(f.Scale), Precision: int32(f.Precision)}, deprecated.Decimal)
		e.Scale.Set(int32(f.Scale))
		e.Precision.Set(int32(f.Precision))
	case types.Date:
		annotate(&format.DateType{}, deprecated.Date)
	case types.Time:
		annotate(&format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case types.Timestamp, types.TimestampTz:
		annotate(&format.TimestampType{IsAdjustedToUTC: f.Kind.Zoned(), Unit: micros}, deprecated.TimestampMicros)
	case types.TimestampNs, types.TimestampTzNs:
		annotate(&format.TimestampType{IsAdjustedToUTC: f.Kind.Zoned(), Unit: nanos})
	case types.Unknown:
		annotate(&format.NullType{})
	case types.String:
		annotate(&format.StringType{}, deprecated.UTF8)
	case types.UUID:
		annotate(&format.UUIDType{})
	case types.Geometry:
		annotate(&format.GeometryType{CRS: f.Iceberg().Type.(iceberg.GeometryType).CRS()})
	case types.Geography:
		stored := f.Iceberg().Type.(iceberg.GeographyType)
		annotate(&format.GeographyType{CRS: stored.CRS(), Algorithm: edgeAlgorithms[stored.Algorithm()]})
	case types.List:
		annotate(&format.ListType{}, deprecated.List)
	case types.Map:
		annotate(&format.MapType{}, deprecated.Map)
	}
	return e
}

var edgeAlgorithms = map[string]format.EdgeInterpolationAlgorithm{
	"vincenty": format.Vincenty, "thomas": format.Thomas, "andoyer": format.Andoyer, "karney": format.Karney,
}

func physicalType(f *types.Field) format.Type {
	switch k := f.Kind; {
	case k == types.Boolean:
		return format.Boolean
	case k == types.Float:
		return format.Float
	case k == types.Double:
		return format.Double
	case k == types.Int || k == types.Date || k == types.Unknown || k == types.Decimal && f.Precision <= 9:
		return format.Int32
	case f.InWords():
		return format.Int64
	case k == types.Decimal || f.Size > 0:
		return format.FixedLenByteArray
	}
	return format.ByteArray
}

func fixedLength(f *types.Field) int {
	if f.Kind == types.Decimal {
		return int(math.Ceil((float64(f.Precision)*math.Log2(10) + 1) / 8))
	}
	return f.Size
}

// stored reports whether child i of f is written. The spec omits columns of
// type unknown, but a Parquet group cannot be empty.
func stored(f *types.Field, i int) bool {
	return f.Children[i].Kind != types.Unknown || f.Kind != types.Struct || i == 0
}

func repeatedName(f *types.Field) string {
	if f.Kind == types.Map {
		return "key_value"
	}
	return "list"
}

// appendGroup appends the element e of a struct, list or map, and all below it.
func appendGroup(out []format.SchemaElement, e format.SchemaElement, f *types.Field) []format.SchemaElement {
	if f.Kind != types.Struct {
		e.NumChildren.Set(1)
		out = append(out, e)
		e = format.SchemaElement{Name: repeatedName(f), RepetitionType: thrift.New(format.Repeated)}
	}
	group := len(out)
	out = append(out, e)
	for i, c := range f.Children {
		if !stored(f, i) {
			continue
		}
		out[group].NumChildren.Set(out[group].NumChildren.V + 1)
		if c.Nested() {
			out = appendGroup(out, element(c), c)
		} else {
			out = append(out, element(c))
		}
	}
	return out
}

// A node is a field of a file's own schema.
type node struct {
	*format.SchemaElement
	children []*node
	column   int // the leaf's place in a row group, or that of a group's first leaf
	// The levels at which the field is present, and at which it repeats.
	def, rep byte
}

// parseSchema builds the tree that starts at elements[0], and returns the rest.
func parseSchema(elements []format.SchemaElement, def, rep byte, leaves *int) (*node, []format.SchemaElement) {
	n := &node{SchemaElement: &elements[0], column: *leaves, def: def, rep: rep}
	if elements = elements[1:]; n.Type.Valid {
		*leaves++
	}
	for range n.NumChildren.V {
		def, rep := def, rep
		switch elements[0].RepetitionType.V {
		case format.Repeated:
			def, rep = def+1, rep+1
		case format.Optional:
			def++
		}
		var c *node
		c, elements = parseSchema(elements, def, rep, leaves)
		n.children = append(n.children, c)
	}
	return n, elements
}
