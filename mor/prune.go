package mor

import (
	"context"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/types"
)

// trusted returns the chunk of a column, if the file stores it as nilas
// would, so that its statistics and bloom filter can be taken as they are.
func (r *Reader) trusted(group int, f *types.Field) *format.ColumnChunk {
	n := r.child(r.root, f)
	if n == nil && r.hasIDs {
		n = r.root.within(f.ID)
	}
	per := f.Kind.PerSecond()
	if n == nil || n.rep > 0 || !f.Ordered() || n.Type.V != physicalType(f) || per != 0 && n.perSecond(per) != per ||
		n.Type.V == format.FixedLenByteArray && int(n.TypeLength.V) != fixedLength(f) {
		return nil
	}
	return &r.footer.RowGroups[group].Columns[n.column]
}

func (n *node) within(id int) *node {
	for _, c := range n.children {
		if int(c.FieldID) == id {
			return c
		}
		if found := c.within(id); found != nil {
			return found
		}
	}
	return nil
}

// parquetRange reads Parquet's bounds, which say nothing of NaN.
func parquetRange(f *types.Field, known types.Range, lower, upper []byte) types.Range {
	if f.Kind == types.Decimal && f.InWords() { // little-endian, unlike Iceberg's
		f = types.Primitive(types.Long)
	}
	known.HasNaNs = true
	return f.RangeOfBinary(known, lower, upper)
}

// GroupRange returns what a row group's statistics say of a column.
func (r *Reader) GroupRange(group int, f *types.Field) types.Range {
	chunk := r.trusted(group, f)
	if chunk == nil {
		return types.AnyRange
	}
	// A null count of 0 cannot be told from one that was left out.
	s := &chunk.MetaData.Statistics
	return parquetRange(f, types.Range{HasValues: s.NullCount < chunk.MetaData.NumValues, HasNulls: true}, s.MinValue, s.MaxValue)
}

// A PageRange is what is known of a column in the rows From:To of a file.
type PageRange struct {
	From, To int
	types.Range
}

// PageRanges returns what the page index says of a column. Without one, the
// whole row group is one page.
func (r *Reader) PageRanges(ctx context.Context, group int, f *types.Field) (_ []PageRange, err error) {
	defer blame(r.File.Path, &err)
	from, to := r.Span(group)
	chunk := r.trusted(group, f)
	if chunk == nil || chunk.ColumnIndexLength == 0 || chunk.OffsetIndexLength == 0 {
		return []PageRange{{from, to, r.GroupRange(group, f)}}, nil
	}
	return remember(r, chunk.ColumnIndexOffset, func() ([]PageRange, int, error) {
		var index format.ColumnIndex
		if err := r.readThrift(ctx, chunk.ColumnIndexOffset, int(chunk.ColumnIndexLength), &index); err != nil {
			return nil, 0, err
		}
		pages, err := r.pageLocations(ctx, chunk)
		ranges := make([]PageRange, len(pages))
		for i, p := range pages {
			known := types.Range{HasValues: !index.NullPages[i], HasNulls: len(index.NullCounts) == 0 || index.NullCounts[i] != 0}
			ranges[i] = PageRange{from + int(p.FirstRowIndex), to, parquetRange(f, known, index.MinValues[i], index.MaxValues[i])}
			if i > 0 {
				ranges[i-1].To = ranges[i].From
			}
		}
		return ranges, 128*len(ranges) + int(chunk.ColumnIndexLength), err
	})
}

func (r *Reader) pageLocations(ctx context.Context, chunk *format.ColumnChunk) ([]format.PageLocation, error) {
	if chunk.OffsetIndexLength == 0 {
		return nil, nil
	}
	return remember(r, chunk.OffsetIndexOffset, func() ([]format.PageLocation, int, error) {
		var index format.OffsetIndex
		err := r.readThrift(ctx, chunk.OffsetIndexOffset, int(chunk.OffsetIndexLength), &index)
		return index.PageLocations, 24 * len(index.PageLocations), err
	})
}

// MayContain asks a row group's bloom filter for a value. Without a filter, it may.
func (r *Reader) MayContain(ctx context.Context, group int, f *types.Field, v types.Value) (_ bool, err error) {
	defer blame(r.File.Path, &err)
	chunk := r.trusted(group, f)
	if chunk == nil || chunk.MetaData.BloomFilterLength == 0 || f.Floating() || f.Kind == types.Boolean {
		return true, nil
	}
	filter, err := remember(r, chunk.MetaData.BloomFilterOffset, func() (bloom.SplitBlockFilter, int, error) {
		b, err := r.readPart(ctx, chunk.MetaData.BloomFilterOffset, int(chunk.MetaData.BloomFilterLength))
		if err != nil {
			return nil, 0, err
		}
		var header format.BloomFilterHeader
		err = thrift.NewDecoder(compact.NewReaderFromBytes(b)).Decode(&header)
		if _, plain := header.Compression.Value.(*format.BloomFilterUncompressed); err != nil || !plain {
			return nil, 0, err
		}
		filter := make(bloom.SplitBlockFilter, header.NumBytes/bloom.BlockSize)
		return filter, copy(filter.Bytes(), b[len(b)-int(header.NumBytes):]), nil
	})
	var scratch [16]byte
	return len(filter) == 0 || filter.Check(xxhash.Sum64(appendValue(scratch[:0], f, v))), err
}
