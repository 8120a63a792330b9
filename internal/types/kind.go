package types

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// A Kind is an Iceberg type without its parameters.
type Kind uint8

// The kinds before String are held in words, wide decimals excepted.
const (
	Boolean Kind = iota
	Int
	Long
	Float
	Double
	Decimal
	Date
	Time
	Timestamp
	TimestampTz
	TimestampNs
	TimestampTzNs
	Unknown
	String
	UUID
	Fixed
	Binary
	Geometry
	Geography
	Struct
	List
	Map
)

type kindInfo struct {
	name    string
	iceberg iceberg.Type   // nil where the type has parameters
	arrow   arrow.DataType // likewise
	// width is the size in bytes of a word in Iceberg's single-value form.
	width int
	// perSecond is the resolution of a time or a timestamp.
	perSecond int64
	zoned     bool
	bare      bool // JSON writes it without quotes
	unordered bool
	needsV3   bool
	// parse returns the parts of a Value, which unlike the whole stay in registers.
	parse  func(f *Field, text []byte) (word int64, bytes []byte, err error)
	format func(f *Field, dst []byte, v Value) []byte
}

var kinds [Map + 1]kindInfo

func init() {
	stamp := func(name string, t iceberg.Type, unit arrow.TimeUnit, zone string) kindInfo {
		return kindInfo{
			name: name, iceberg: t, arrow: &arrow.TimestampType{Unit: unit, TimeZone: zone}, width: 8,
			perSecond: 1e9 / int64(unit.Multiplier()), zoned: zone != "", needsV3: unit == arrow.Nanosecond,
			parse: parseTimestamp, format: formatTimestamp,
		}
	}
	shape := func(name string, t iceberg.Type) kindInfo {
		return kindInfo{name: name, iceberg: t, arrow: arrow.BinaryTypes.Binary, unordered: true, needsV3: true, parse: parseBase64, format: formatBase64}
	}
	t, a := iceberg.PrimitiveTypes, arrow.PrimitiveTypes
	kinds = [...]kindInfo{
		Boolean:       {name: "boolean", iceberg: t.Bool, arrow: arrow.FixedWidthTypes.Boolean, width: 1, bare: true, parse: parseBoolean, format: formatBoolean},
		Int:           {name: "int", iceberg: t.Int32, arrow: a.Int32, width: 4, bare: true, parse: parseInteger, format: formatInteger},
		Long:          {name: "long", iceberg: t.Int64, arrow: a.Int64, width: 8, bare: true, parse: parseInteger, format: formatInteger},
		Float:         {name: "float", iceberg: t.Float32, arrow: a.Float32, width: 4, bare: true, parse: parseFloat, format: formatFloat},
		Double:        {name: "double", iceberg: t.Float64, arrow: a.Float64, width: 8, bare: true, parse: parseFloat, format: formatFloat},
		Decimal:       {name: "decimal", bare: true, parse: parseDecimal, format: formatDecimal},
		Date:          {name: "date", iceberg: t.Date, arrow: a.Date32, width: 4, parse: parseDate, format: formatDate},
		Time:          {name: "time", iceberg: t.Time, arrow: arrow.FixedWidthTypes.Time64us, width: 8, perSecond: 1e6, parse: parseTime, format: formatTime},
		Timestamp:     stamp("timestamp", t.Timestamp, arrow.Microsecond, ""),
		TimestampTz:   stamp("timestamptz", t.TimestampTz, arrow.Microsecond, "UTC"),
		TimestampNs:   stamp("timestamp_ns", t.TimestampNs, arrow.Nanosecond, ""),
		TimestampTzNs: stamp("timestamptz_ns", t.TimestampTzNs, arrow.Nanosecond, "UTC"),
		Unknown:       {name: "unknown", iceberg: iceberg.UnknownType{}, arrow: arrow.Null, unordered: true, needsV3: true, parse: parseNothing},
		String:        {name: "string", iceberg: t.String, arrow: arrow.BinaryTypes.String, parse: parseString, format: formatString},
		UUID:          {name: "uuid", iceberg: t.UUID, arrow: extensions.NewUUIDType(), parse: parseUUID, format: formatUUID},
		Fixed:         {name: "fixed", parse: parseBase64, format: formatBase64},
		Binary:        {name: "binary", iceberg: t.Binary, arrow: arrow.BinaryTypes.Binary, parse: parseBase64, format: formatBase64},
		Geometry:      shape("geometry", iceberg.GeometryType{}),
		Geography:     shape("geography", iceberg.GeographyType{}),
		Struct:        {name: "struct", parse: parseNothing},
		List:          {name: "list", parse: parseNothing},
		Map:           {name: "map", parse: parseNothing},
	}
}

// PerSecond returns how many of a time's or timestamp's units make a second,
// and 0 for other kinds.
func (k Kind) PerSecond() int64 { return kinds[k].perSecond }

// Zoned reports whether k is an instant rather than a wall-clock reading.
func (k Kind) Zoned() bool { return kinds[k].zoned }

// IsTimestamp reports whether k is any of the timestamp kinds.
func (k Kind) IsTimestamp() bool { return k >= Timestamp && k <= TimestampTzNs }

// NeedsV3 reports whether only tables of format version 3 have k.
func (k Kind) NeedsV3() bool { return kinds[k].needsV3 }

// Parse reads a primitive from its text, exactly or not at all. The value may
// share memory with text.
func (f *Field) Parse(text []byte) (Value, error) {
	word, b, err := kinds[f.Kind].parse(f, text)
	return Value{Word: word, Bytes: b}, err
}

// AppendParsed appends the value that Parse reads.
func (v *Vector) AppendParsed(text []byte) error {
	word, b, err := kinds[v.Field.Kind].parse(v.Field, text)
	switch {
	case err != nil:
	case v.Field.InWords():
		v.AppendWord(word)
	default:
		v.AppendBytes(b)
	}
	return err
}

func parseNothing(f *Field, text []byte) (int64, []byte, error) { return 0, nil, f.misfit(text, "") }

// AppendText appends the text that Parse reads back as v, which is not null.
func (f *Field) AppendText(dst []byte, v Value) []byte { return kinds[f.Kind].format(f, dst, v) }

// Text is AppendText for messages, where v may be null.
func (f *Field) Text(v Value) string {
	if v.Null {
		return "null"
	}
	return string(f.AppendText(nil, v))
}

func (f *Field) misfit(text []byte, why string) error {
	if why != "" {
		why = ": " + why
	}
	return fmt.Errorf("%s does not fit type %s%s", Excerpt(text), f.TypeName(), why)
}

// Excerpt quotes the start of a user's text for a message.
func Excerpt(text []byte) string {
	const most = 60
	if len(text) > most {
		return strconv.Quote(string(text[:most])) + "..."
	}
	return strconv.Quote(string(text))
}

func parseBoolean(f *Field, text []byte) (int64, []byte, error) {
	switch string(text) {
	case "true":
		return 1, nil, nil
	case "false":
		return 0, nil, nil
	}
	return 0, nil, f.misfit(text, "write true or false")
}

func formatBoolean(_ *Field, dst []byte, v Value) []byte { return strconv.AppendBool(dst, v.Word != 0) }

func parseFloat(f *Field, text []byte) (int64, []byte, error) {
	if x, ok := shortFloat(text); ok && f.Kind == Double {
		return FloatWord(x), nil, nil
	}
	x, err := strconv.ParseFloat(string(text), 8*kinds[f.Kind].width)
	if errors.Is(err, strconv.ErrRange) {
		return 0, nil, f.misfit(text, errRange.Error())
	} else if err != nil {
		return 0, nil, f.misfit(text, errNotNumber.Error())
	}
	return FloatWord(x), nil, nil
}

func formatFloat(f *Field, dst []byte, v Value) []byte {
	x, style := WordFloat(v.Word), byte('f')
	switch abs := math.Abs(x); {
	case math.IsInf(x, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(x, -1):
		return append(dst, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e15):
		style = 'e'
	}
	dst = strconv.AppendFloat(dst, x, style, -1, 8*kinds[f.Kind].width)
	if style == 'f' && x == math.Trunc(x) {
		dst = append(dst, ".0"...) // so that a reader infers a fraction again
	}
	return dst
}

func parseString(f *Field, text []byte) (int64, []byte, error) {
	if !utf8.Valid(text) {
		return 0, nil, f.misfit(text, "it is not UTF-8")
	}
	return 0, text, nil
}

func formatString(_ *Field, dst []byte, v Value) []byte { return append(dst, v.Bytes...) }

func parseUUID(f *Field, text []byte) (int64, []byte, error) {
	id, err := uuid.ParseBytes(text)
	if err != nil {
		return 0, nil, f.misfit(text, "")
	}
	return 0, id[:], nil
}

func formatUUID(_ *Field, dst []byte, v Value) []byte {
	return append(dst, uuid.UUID(v.Bytes).String()...)
}

func parseBase64(f *Field, text []byte) (int64, []byte, error) {
	b, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return 0, nil, f.misfit(text, "it is not base64")
	}
	if f.Kind == Fixed && len(b) != f.Size {
		return 0, nil, f.misfit(text, fmt.Sprintf("it holds %d bytes", len(b)))
	}
	return 0, b, nil
}

func formatBase64(_ *Field, dst []byte, v Value) []byte {
	return base64.StdEncoding.AppendEncode(dst, v.Bytes)
}
