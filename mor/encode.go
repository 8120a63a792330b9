package mor

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/types"
)

const (
	// A page has up to this many rows, and 8 bytes for each. With its levels, a
	// page of longs is still one zstd block.
	pageRows = 7680
	// A lookup decodes one page of each column, and so wants smaller ones.
	lookupPageRows = pageRows / 6

	bloomBitsPerKey = 16
	// Bounds are cut to this many characters in Parquet, and for keys in manifests.
	longBound  = 64
	shortBound = 16
)

var compact = new(thrift.CompactProtocol)

// A chunk is one encoded leaf column of one row group. Its offsets count from
// the start of its data.
type chunk struct {
	field       *types.Field
	data        *bytes.Buffer
	headers     *thrift.Encoder // writes to data
	meta        format.ColumnMetaData
	pages       format.OffsetIndex
	pageBounds  *format.ColumnIndex // nil if the column has none
	bloom       bloom.SplitBlockFilter
	bounds      types.Range
	nulls, nans int64
	repeated    bool
}

// An encoder holds the buffers for encoding one column after another.
type encoder struct {
	pageRows         int
	column, dense    types.Vector
	dictionary       dictionary
	compressor       compressor
	header           format.PageHeader
	positions        []uint32
	hashes           []uint64
	page, packed, rl []byte
}

// encode encodes a leaf as version 1 pages, plain or with a dictionary: the
// forms that every engine's vectorised reader takes.
func (e *encoder) encode(leaf *types.Vector, l levels, path []string, isKey bool) (*chunk, error) {
	f, slots := leaf.Field, leaf.Len()
	if l.maxDef > 0 {
		slots = len(l.def)
	}
	values := e.withoutNulls(leaf)
	c := &chunk{field: f, data: chunkBuffers.Get(), nulls: int64(slots - values.Len()), repeated: l.maxRep > 0}
	c.data.Reset()
	c.headers = thrift.NewEncoder(compact.NewWriter(c.data))
	c.meta = format.ColumnMetaData{
		Type: physicalType(f), PathInSchema: slices.Clone(path), Codec: format.Zstd, NumValues: int64(slots),
		Encoding: []format.Encoding{format.Plain, format.RLE},
	}
	if f.Ordered() {
		c.pageBounds = new(format.ColumnIndex)
	}
	encoding, length := format.Plain, e.pageRows
	e.compressor.restart(true)
	if f.Kind != types.Boolean && e.dictionary.build(values) {
		encoding, length = format.RLEDictionary, min(3*length, pageRows) // codes are quick to decode
		c.meta.Encoding = append(c.meta.Encoding, encoding)
		entries := &e.dictionary.entries
		e.page = appendPlain(e.page[:0], entries, 0, entries.Len())
		header := format.DictionaryPageHeader{NumValues: int32(entries.Len()), Encoding: format.Plain}
		if err := e.emit(c, format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(header)}); err != nil {
			return nil, err
		}
		c.meta.EncodingStats = append(c.meta.EncodingStats, format.PageEncodingStats{PageType: format.DictionaryPage, Encoding: format.Plain, Count: 1})
	}
	c.meta.DataPageOffset = int64(c.data.Len())
	e.compressor.restart(slots < 4*length)
	for p := (pageSpan{}); p.endSlot < slots; {
		p = p.next(values, l, slots, length, encoding == format.Plain)
		if err := e.dataPage(c, values, l, p, encoding); err != nil {
			return nil, err
		}
	}
	c.meta.EncodingStats = append(c.meta.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: encoding, Count: int32(len(c.pages.PageLocations))})
	c.meta.TotalCompressedSize = int64(c.data.Len())
	c.finishStatistics(values)
	if isKey && f.Kind != types.Boolean {
		if encoding != format.Plain {
			values = &e.dictionary.entries
		}
		c.bloom = e.bloom(values)
	}
	return c, nil
}

func (e *encoder) withoutNulls(v *types.Vector) *types.Vector {
	if v.FirstNull() < 0 {
		return v
	}
	positions, _ := types.Extend(e.positions[:0], v.Len())
	n := 0
	for i, valid := range v.Valid {
		positions[n] = uint32(i)
		n += int(valid)
	}
	e.positions = positions[:n]
	e.dense.Reset(v.Field)
	e.dense.AppendRows(v, e.positions)
	return &e.dense
}

// A pageSpan is the rows, slots and values of one page.
type pageSpan struct{ row, endRow, slot, endSlot, value, endValue int }

func (p pageSpan) next(values *types.Vector, l levels, slots, length int, plain bool) pageSpan {
	n := pageSpan{row: p.endRow, slot: p.endSlot, value: p.endValue}
	for pageBytes := 8 * length; ; {
		n.endSlot = min(n.slot+length, slots)
		for l.maxRep > 0 && n.endSlot < slots && l.rep[n.endSlot] != 0 { // pages end with a row
			n.endSlot++
		}
		n.endRow, n.endValue = n.row+n.endSlot-n.slot, n.value+n.endSlot-n.slot
		if l.maxRep > 0 {
			n.endRow = n.row + bytes.Count(l.rep[n.slot:n.endSlot], []byte{0})
		}
		if l.maxDef > 0 {
			n.endValue = n.value + bytes.Count(l.def[n.slot:n.endSlot], []byte{l.maxDef})
		}
		if !plain || values.Field.InWords() || length == 1 {
			return n
		}
		size := int(values.Offsets[n.endValue]-values.Offsets[n.value]) + 4*(n.endValue-n.value)
		if size <= pageBytes+pageBytes/32 {
			return n
		}
		length = max(1, min(length, slots-n.slot)*pageBytes/size)
	}
}

func (e *encoder) dataPage(c *chunk, values *types.Vector, l levels, p pageSpan, encoding format.Encoding) (err error) {
	e.page = e.page[:0]
	for _, level := range []struct {
		all []byte
		max byte
	}{{l.rep, l.maxRep}, {l.def, l.maxDef}} {
		if level.max == 0 {
			continue
		}
		runs := rle.Encoding{BitWidth: bits.Len8(level.max)}
		if e.rl, err = runs.EncodeLevels(e.rl, level.all[p.slot:p.endSlot]); err != nil {
			return err
		}
		e.page = append(binary.LittleEndian.AppendUint32(e.page, uint32(len(e.rl))), e.rl...)
	}
	var bounds types.Range
	if encoding == format.Plain {
		e.page, bounds = appendPlain(e.page, values, p.value, p.endValue), values.Range(p.value, p.endValue)
	} else {
		codes := e.dictionary.codes[p.value:p.endValue]
		if e.rl, err = new(rle.DictionaryEncoding).EncodeInt32(e.rl, codes); err != nil {
			return err
		}
		e.page, bounds = append(e.page, e.rl...), e.dictionary.rangeOf(values, p.value, p.endValue)
	}
	c.addPageBounds(bounds, int64((p.endSlot-p.slot)-(p.endValue-p.value)))
	start := c.data.Len()
	err = e.emit(c, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(p.endSlot - p.slot), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64((p.endSlot - p.slot) - (p.endValue - p.value))},
	})})
	c.pages.PageLocations = append(c.pages.PageLocations,
		format.PageLocation{Offset: int64(start), CompressedPageSize: int32(c.data.Len() - start), FirstRowIndex: int64(p.row)})
	return err
}

// emit compresses e.page and appends it to c.
func (e *encoder) emit(c *chunk, header format.PageHeader) (err error) {
	e.packed = e.compressor.compress(e.packed, e.page)
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(e.page)), int32(len(e.packed))
	header.CRC = int32(crc32.ChecksumIEEE(e.packed))
	start := c.data.Len()
	e.header = header
	err = c.headers.Encode(&e.header)
	c.meta.TotalUncompressedSize += int64(c.data.Len() - start + len(e.page))
	c.data.Write(e.packed)
	return err
}

func (c *chunk) addPageBounds(r types.Range, nulls int64) {
	r = c.field.Shorten(r, longBound)
	c.bounds = c.bounds.Union(r)
	if r.HasNaNs || r.Upper.Null { // a column index cannot say "unknown"
		c.pageBounds = nil
	}
	if x := c.pageBounds; x != nil {
		lower, upper := []byte{}, []byte{}
		if r.HasValues {
			lower, upper = parquetBounds(c.field, r)
		}
		x.NullPages, x.NullCounts = append(x.NullPages, !r.HasValues), append(x.NullCounts, nulls)
		x.MinValues, x.MaxValues = append(x.MinValues, lower), append(x.MaxValues, upper)
	}
}

func (c *chunk) finishStatistics(values *types.Vector) {
	s := &c.meta.Statistics
	s.NullCount = c.nulls
	if c.bounds.HasNaNs {
		// Parquet's bounds leave NaN out, while engines that prune by them take
		// NaN for the greatest value.
		for _, word := range values.Words {
			c.nans += int64(flag(word == types.NaN))
		}
	} else if c.bounds.HasValues && !c.bounds.Upper.Null && c.field.Ordered() {
		s.MinValue, s.MaxValue = parquetBounds(c.field, c.bounds)
		if !c.field.InWords() && physicalType(c.field) == format.ByteArray {
			s.IsMinValueExact.Set(false)
			s.IsMaxValueExact.Set(false)
		}
	}
}

func parquetBounds(f *types.Field, r types.Range) (lower, upper []byte) {
	if f.Floating() { // Parquet wants either zero to cover both
		if types.WordFloat(r.Lower.Word) == 0 {
			r.Lower.Word = types.FloatWord(math.Copysign(0, -1))
		}
		if types.WordFloat(r.Upper.Word) == 0 {
			r.Upper.Word = 0
		}
	}
	return appendValue([]byte{}, f, r.Lower), appendValue([]byte{}, f, r.Upper)
}

// appendValue appends one value as statistics and bloom filters take it: plain,
// without a length.
func appendValue(dst []byte, f *types.Field, v types.Value) []byte {
	if f.Kind != types.Decimal {
		return f.AppendBinary(dst, v)
	}
	switch physicalType(f) {
	case format.Int32:
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Word))
	case format.Int64:
		return binary.LittleEndian.AppendUint64(dst, uint64(v.Word))
	}
	return f.AppendTwosComplement(dst, v, fixedLength(f))
}

// appendPlain appends entries from:to of v, none of them null.
func appendPlain(dst []byte, v *types.Vector, from, to int) []byte {
	var out []byte
	switch physicalType(v.Field) {
	case format.Boolean:
		dst, out = types.Extend(dst, (to-from+7)/8)
		clear(out)
		for i, word := range v.Words[from:to] {
			out[i/8] |= byte(word) << (i % 8)
		}
	case format.Int32:
		dst, out = types.Extend(dst, 4*(to-from))
		for i, word := range v.Words[from:to] {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(word))
		}
	case format.Int64:
		dst = append(dst, types.Cast[byte](v.Words[from:to])...)
	case format.Double:
		dst, out = types.Extend(dst, 8*(to-from))
		for i, word := range v.Words[from:to] {
			binary.LittleEndian.PutUint64(out[8*i:], math.Float64bits(types.WordFloat(word)))
		}
	case format.ByteArray:
		for i := from; i < to; i++ {
			b := v.Bytes(i)
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(b))), b...)
		}
	default:
		for i := from; i < to; i++ {
			dst = appendValue(dst, v.Field, v.At(i))
		}
	}
	return dst
}

func (e *encoder) bloom(values *types.Vector) bloom.SplitBlockFilter {
	e.hashes, _ = types.Extend(e.hashes[:0], values.Len())
	if physicalType(values.Field) == format.Int64 {
		xxhash.MultiSum64Uint64(e.hashes, types.Cast[uint64](values.Words))
	} else {
		for i := range e.hashes {
			e.page = appendValue(e.page[:0], values.Field, values.At(i))
			e.hashes[i] = xxhash.Sum64(e.page)
		}
	}
	// Parquet's C++ reader takes only a power of two.
	blocks := bloom.NumSplitBlocksOf(int64(values.Len()), bloomBitsPerKey)
	filter := make(bloom.SplitBlockFilter, 1<<bits.Len(uint(blocks*3/4)))
	filter.InsertBulk(e.hashes)
	return filter
}
