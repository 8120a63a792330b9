package mor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/types"
)

// A page is one decoded data page, and the buffers for decoding the next.
type page struct {
	field *types.Field // nil if only levels are wanted
	node  *node
	codec compress.Codec
	exact bool // the file is nilas's, so no page is padded

	header   format.PageHeader
	slots    int
	def, rep []byte // def is empty if no slot is null
	// Slot i holds entry codes[i] of source, or entry i if coded is false.
	// A source ends with a null, for the slots that have no value.
	source *types.Vector
	codes  []uint32
	coded  bool

	dictionary      *types.Vector
	entries, values types.Vector
	chosen          []uint32
	stored, plain   []byte
	narrow          []int32
	raw             []byte
	rawOffsets      []uint32
}

func (p *page) reset(f *types.Field, n *node, codec format.CompressionCodec) error {
	p.field, p.node, p.codec, p.dictionary, p.rep = f, n, parquet.LookupCompressionCodec(codec), nil, p.rep[:0]
	if f == nil {
		return nil
	}
	p.entries.Reset(f)
	physical := n.Type.V
	integer, text := physical == format.Int32 || physical == format.Int64, physical == format.ByteArray || physical == format.FixedLenByteArray
	if physical == physicalType(f) || f.Kind == types.Decimal && (integer || text) || text && !f.InWords() ||
		physical == format.Float && f.Kind == types.Double || physical == format.Int32 && physicalType(f) == format.Int64 ||
		physical == format.Int96 && f.Kind.IsTimestamp() {
		return nil
	}
	return fmt.Errorf("column %s is stored as %s, which is no %s", f.Name, physical, f.TypeName())
}

func (p *page) definitions() []byte {
	if len(p.def) == 0 {
		p.def = types.Repeat(p.def, p.node.def, p.slots)
	}
	return p.def
}

func (p *page) appendRange(v *types.Vector, from, to int) {
	if p.coded {
		v.AppendRows(p.source, p.codes[from:to])
	} else {
		v.AppendRange(p.source, from, to)
	}
}

// appendChosen appends the values of the slots in p.chosen, which it overwrites.
func (p *page) appendChosen(v *types.Vector) {
	if p.field == nil {
		return
	}
	if p.coded {
		p.chosen = types.Gather(p.chosen[:0], p.codes, p.chosen)
	}
	v.AppendRows(p.source, p.chosen)
}

func (p *page) decode(header *format.PageHeader, body []byte) (err error) {
	var rep, def []byte
	var enc format.Encoding
	if v2 := &header.DataPageHeaderV2.V; header.Type == format.DataPageV2 {
		rep, body = body[:v2.RepetitionLevelsByteLength], body[v2.RepetitionLevelsByteLength:]
		def, body = body[:v2.DefinitionLevelsByteLength], body[v2.DefinitionLevelsByteLength:]
		p.slots, enc = int(v2.NumValues), v2.Encoding
	}
	if compressed, stated := header.DataPageHeaderV2.V.IsCompressed.Get(); (compressed || !stated) && len(body) > 0 {
		if p.plain, err = p.codec.Decode(p.plain, body); err != nil {
			return err
		}
		body = p.plain
	}
	switch header.Type {
	case format.DictionaryPage:
		if p.dictionary = &p.entries; p.field == nil {
			return nil
		}
		err = p.decodeValues(&p.entries, format.Plain, body, int(header.DictionaryPageHeader.V.NumValues))
		p.entries.AppendNulls(1)
		return err
	case format.DataPage:
		p.slots, enc = int(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding
		rep, body = cutLevels(body, p.node.rep)
		def, body = cutLevels(body, p.node.def)
	}
	if p.rep, err = decodeLevels(p.rep, rep, p.node.rep, p.slots); err != nil {
		return err
	}
	if p.def, err = decodeLevels(p.def, def, p.node.def, p.slots); err != nil || p.field == nil {
		return err
	}
	return p.decodeSlots(enc, body)
}

func cutLevels(body []byte, maxLevel byte) (levels, rest []byte) {
	if maxLevel == 0 {
		return nil, body
	}
	end := 4 + binary.LittleEndian.Uint32(body)
	return body[4:end], body[end:]
}

func decodeLevels(dst, src []byte, maxLevel byte, n int) ([]byte, error) {
	if maxLevel == 0 {
		return dst[:0], nil
	}
	runs := rle.Encoding{BitWidth: bits.Len8(maxLevel)}
	dst, err := runs.DecodeLevels(dst, src)
	if err == nil && len(dst) < n {
		return nil, errShortPage
	}
	return dst[:min(n, len(dst))], err
}

var errShortPage = errors.New("damaged: it has fewer values than its header says")

func (p *page) decodeSlots(enc format.Encoding, body []byte) error {
	count := p.slots
	if len(p.def) > 0 {
		count = bytes.Count(p.def, []byte{p.node.def})
	}
	if p.coded = enc == format.RLEDictionary || enc == format.PlainDictionary; p.coded && count > 0 { //nolint:staticcheck // older writers use it
		codes, err := new(rle.DictionaryEncoding).DecodeInt32(types.Cast[int32](p.codes), body)
		if err != nil {
			return err
		}
		if len(codes) < count || p.dictionary == nil {
			return errShortPage
		}
		p.source, p.codes = p.dictionary, types.Cast[uint32](codes[:count])
	} else {
		if err := p.decodeValues(&p.values, enc, body, count); err != nil {
			return err
		}
		if p.source, p.coded = &p.values, count < p.slots; p.coded {
			p.values.AppendNulls(1)
			p.codes = types.Sequence(p.codes[:0], 0, count)
		}
	}
	if count < p.slots { // spread the codes out, from the end so that none is overwritten
		p.codes, _ = types.Extend(p.codes, p.slots-count)
		for slot := p.slots - 1; slot >= 0; slot-- {
			code := uint32(p.source.Len() - 1)
			if p.def[slot] == p.node.def {
				count--
				code = p.codes[count]
			}
			p.codes[slot] = code
		}
	}
	return nil
}

// decodeValues makes v hold n values, converted from how the file stores them.
func (p *page) decodeValues(v *types.Vector, id format.Encoding, src []byte, n int) (err error) {
	if v.Reset(p.field); n == 0 && (len(src) == 0 || !p.exact || id != format.Plain) {
		return nil
	}
	enc := parquet.LookupEncoding(id)
	switch p.node.Type.V {
	case format.ByteArray:
		v.Data, v.Offsets, err = enc.DecodeByteArray(v.Data, src, v.Offsets)
	case format.FixedLenByteArray:
		size := int(p.node.TypeLength.V)
		v.Data, err = enc.DecodeFixedLenByteArray(v.Data, src, size)
		for end := size; end <= len(v.Data); end += size {
			v.Offsets = append(v.Offsets, uint32(end))
		}
	default:
		v.Words, err = p.decodeWords(v.Words, enc, src)
	}
	switch {
	case err != nil:
		return err
	case id == format.Plain && p.exact && p.node.Type.V != format.Boolean && max(len(v.Words), len(v.Offsets)-1) > n:
		return errMiscounted
	case len(v.Words) >= n:
		v.Words = v.Words[:n]
	case len(v.Offsets) > n:
		v.Data, v.Offsets = v.Data[:v.Offsets[n]], v.Offsets[:n+1]
	default:
		return errShortPage
	}
	v.Valid = types.Repeat(v.Valid, 1, n)
	if p.field.Kind == types.Decimal && (len(v.Words) == 0 || !p.field.InWords()) {
		return p.convertDecimals(v)
	}
	p.convertUnits(v.Words)
	return nil
}

func (p *page) decodeWords(words []int64, enc encoding.Encoding, src []byte) (_ []int64, err error) {
	switch p.node.Type.V {
	case format.Boolean:
		p.raw, err = enc.DecodeBoolean(p.raw, src)
		for i := range 8 * len(p.raw) {
			words = append(words, int64(p.raw[i/8]>>(i%8)&1))
		}
	case format.Int32, format.Float: // a float's encodings are those of its bits
		p.narrow, err = enc.DecodeInt32(p.narrow, src)
		words, _ = types.Extend(words, len(p.narrow))
		for i, x := range p.narrow {
			words[i] = int64(x)
		}
		if integer, ok := p.node.LogicalType.Value.(*format.IntType); ok && !integer.IsSigned {
			for i, x := range p.narrow {
				words[i] = int64(uint32(x))
			}
		} else if p.node.Type.V == format.Float {
			for i, x := range p.narrow {
				words[i] = types.FloatWord(float64(math.Float32frombits(uint32(x))))
			}
		}
	case format.Int96:
		const epochJulianDay = 2440588
		per := p.field.Kind.PerSecond()
		for ; len(src) >= 12; src = src[12:] {
			nanos, day := int64(binary.LittleEndian.Uint64(src)), int64(binary.LittleEndian.Uint32(src[8:]))
			words = append(words, (day-epochJulianDay)*86400*per+nanos/(1e9/per))
		}
	default:
		if words, err = enc.DecodeInt64(words, src); p.node.Type.V == format.Double {
			for i, x := range words {
				words[i] = types.FloatWord(math.Float64frombits(uint64(x)))
			}
		}
	}
	return words, err
}

func (p *page) convertDecimals(v *types.Vector) error {
	n, words := v.Len(), v.Words
	p.raw, v.Data, p.rawOffsets, v.Offsets = v.Data, p.raw, v.Offsets, p.rawOffsets
	v.Reset(p.field)
	for _, word := range words {
		v.Append(p.field.DecimalOfWord(word))
	}
	for i := len(words); i < n; i++ {
		x, err := p.field.FromBinary(p.raw[p.rawOffsets[i]:p.rawOffsets[i+1]])
		if err != nil {
			return err
		}
		v.Append(x)
	}
	return nil
}

// convertUnits brings times that were stored in another unit to the field's.
func (p *page) convertUnits(words []int64) {
	want := p.field.Kind.PerSecond()
	have := p.node.perSecond(want)
	if want == 0 || have == want {
		return
	}
	for i, word := range words {
		switch {
		case have == 0: // a date that has become a timestamp
			words[i] = word * 86400 * want
		case have < want:
			words[i] = word * (want / have)
		default:
			words[i] = word / (have / want)
		}
	}
}

// perSecond returns the resolution of a stored time, 0 for a date, and
// otherwise the given one.
func (n *node) perSecond(otherwise int64) int64 {
	var unit format.TimeUnit
	switch t := n.LogicalType.Value.(type) {
	case *format.TimestampType:
		unit = t.Unit
	case *format.TimeType:
		unit = t.Unit
	case *format.DateType:
		return 0
	}
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return 1e3
	case *format.MicroSeconds:
		return 1e6
	case *format.NanoSeconds:
		return 1e9
	}
	if converted, ok := n.ConvertedType.Get(); ok && (converted == deprecated.TimestampMillis || converted == deprecated.TimeMillis) {
		return 1e3
	}
	return otherwise
}
