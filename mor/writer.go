package mor

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
)

const (
	magic = "PAR1"
	// GroupBytes is about the most of a batch, by Vector.Size, that goes in one row group.
	GroupBytes = 32 << 20
)

// A Layout says what a new Parquet file holds.
type Layout struct {
	Schema    *types.Field
	Partition types.Partition
	// Keys are the columns that get bloom filters and longer bounds.
	Keys []*types.Field
	// LookedUp are the columns that get small pages, which take a little longer to write and to scan.
	LookedUp []*types.Field
}

// A Writer writes one Parquet file.
type Writer struct {
	layout    Layout
	path      string
	out       storage.Writer
	buffer    *bufio.Writer
	size      int64
	footer    format.FileMetaData
	groups    [][]*chunk
	checksums checksums
}

var (
	encoders     parallel.Pool[encoder]
	chunkBuffers parallel.Pool[bytes.Buffer]
	fileBuffers  parallel.Pool[bufio.Writer]
)

// Create starts a file. The caller closes or aborts it.
func Create(ctx context.Context, store storage.Creator, path string, layout Layout) (_ *Writer, err error) {
	defer blame(path, &err)
	out, err := store.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	w := &Writer{layout: layout, path: path, out: out, buffer: fileBuffers.Get()}
	if w.buffer.Size() == 0 {
		w.buffer = bufio.NewWriterSize(out, 64<<10)
	}
	w.buffer.Reset(out)
	w.footer = format.FileMetaData{
		Version: 1, CreatedBy: "nilas version 1.0.0 (build format-1)",
		Schema: appendGroup(nil, format.SchemaElement{Name: "table"}, layout.Schema),
	}
	w.put([]byte(magic))
	return w, nil
}

// WriteFile writes the given rows of a batch as a whole file.
func WriteFile(ctx context.Context, store storage.Creator, path string, layout Layout, batch *types.Vector, rows []uint32) (*File, error) {
	w, err := Create(ctx, store, path, layout)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := w.Write(ctx, batch, rows); err != nil {
		return nil, err
	}
	return w.Close()
}

// put leaves errors to the buffer, which keeps the first for Flush.
func (w *Writer) put(b []byte) (offset int64) {
	_, _ = w.buffer.Write(b)
	w.size += int64(len(b))
	return w.size - int64(len(b))
}

// Size returns the bytes written so far.
func (w *Writer) Size() int64 { return w.size }

// Write appends the given rows of a batch as one or more row groups. The batch
// has the layout's columns first, in its order.
func (w *Writer) Write(ctx context.Context, batch *types.Vector, rows []uint32) (err error) {
	defer blame(w.path, &err)
	if len(rows) == 0 {
		return nil
	}
	groups := batch.Size()/batch.Len()*len(rows)/(GroupBytes+GroupBytes/4) + 1
	for part := range slices.Chunk(rows, (len(rows)+groups-1)/groups) {
		if err := w.writeGroup(ctx, batch, part); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) writeGroup(ctx context.Context, batch *types.Vector, rows []uint32) error {
	schema, workers := w.layout.Schema, parallel.Cores()
	if len(rows) < 1024 {
		workers = 1
	}
	whole := len(rows) == batch.Len() && slices.IsSorted(rows)
	group := format.RowGroup{NumRows: int64(len(rows)), FileOffset: w.size, Ordinal: int16(len(w.groups))}
	// Each column goes out as soon as those before it have, while the rest are encoded.
	var mu sync.Mutex
	var chunks []*chunk
	ready, next := map[int][]*chunk{}, 0
	if err := parallel.Do(ctx, workers, len(schema.Children), func(_ context.Context, i int) error {
		column, err := w.encodeColumn(batch, i, rows, whole)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for ready[i] = column; ready[next] != nil; next++ {
			for _, c := range ready[next] {
				w.putChunk(c, &group)
			}
			chunks = append(chunks, ready[next]...)
		}
		return nil
	}); err != nil {
		return err
	}
	for _, c := range chunks {
		if err := w.putBloom(c); err != nil {
			return err
		}
	}
	w.footer.NumRows += group.NumRows
	w.footer.RowGroups, w.groups = append(w.footer.RowGroups, group), append(w.groups, chunks)
	return w.buffer.Flush()
}

// encodeColumn returns the leaves of column i. whole says that rows are all the batch's, in order.
func (w *Writer) encodeColumn(batch *types.Vector, i int, rows []uint32, whole bool) (leaves []*chunk, failed error) {
	if !stored(w.layout.Schema, i) {
		return []*chunk{}, nil
	}
	e := encoders.Get()
	defer encoders.Put(e)
	if e.pageRows = pageRows; slices.Contains(w.layout.LookedUp, w.layout.Schema.Children[i]) {
		e.pageRows = lookupPageRows
	}
	column := batch.Children[i]
	if field := w.layout.Schema.Children[i]; !whole || column.Field != field {
		e.column.Reset(field)
		e.column.AppendRows(column, rows)
		column = &e.column
	}
	shred(column, levels{}, nil, func(leaf *types.Vector, l levels, path []string) {
		c, err := e.encode(leaf, l, path, w.isKey(leaf.Field))
		leaves, failed = append(leaves, c), errors.Join(failed, err)
	})
	return leaves, failed
}

func (w *Writer) putChunk(c *chunk, group *format.RowGroup) {
	start := w.put(c.data.Bytes())
	chunkBuffers.Put(c.data)
	if c.data, c.headers = nil, nil; c.meta.DataPageOffset > 0 {
		c.meta.DictionaryPageOffset = start
	}
	c.meta.DataPageOffset += start
	for i := range c.pages.PageLocations {
		c.pages.PageLocations[i].Offset += start
	}
	group.TotalByteSize += c.meta.TotalUncompressedSize
	group.TotalCompressedSize += c.meta.TotalCompressedSize
}

func (w *Writer) isKey(f *types.Field) bool {
	return slices.ContainsFunc(w.layout.Keys, func(k *types.Field) bool { return k.ID == f.ID })
}

func (w *Writer) putBloom(c *chunk) (err error) {
	if c.bloom == nil {
		return nil
	}
	c.meta.BloomFilterOffset, c.meta.BloomFilterLength, err = w.putPart(&format.BloomFilterHeader{
		NumBytes:    int32(len(c.bloom.Bytes())),
		Algorithm:   format.BloomFilterAlgorithm{Value: &format.SplitBlockAlgorithm{}},
		Hash:        format.BloomFilterHash{Value: &format.XxHash{}},
		Compression: format.BloomFilterCompression{Value: &format.BloomFilterUncompressed{}},
	}, c.bloom.Bytes()...)
	c.bloom = nil
	return err
}

// putPart writes a filter or an index: a structure, and what follows it.
func (w *Writer) putPart(structure any, body ...byte) (offset int64, length int32, err error) {
	b, err := thrift.Marshal(compact, structure)
	w.checksums.add(w.size, b, body)
	offset = w.put(b)
	w.put(body)
	return offset, int32(w.size - offset), err
}

// Close finishes the file, makes it durable, and describes it for a manifest.
func (w *Writer) Close() (_ *File, err error) {
	defer blame(w.path, &err)
	file := &File{Format: iceberg.ParquetFile, Path: w.path, Partition: w.layout.Partition, Rows: w.footer.NumRows, Columns: w.statistics()}
	for g, chunks := range w.groups {
		group := &w.footer.RowGroups[g]
		file.SplitOffsets = append(file.SplitOffsets, group.FileOffset)
		for _, c := range chunks {
			column := format.ColumnChunk{MetaData: c.meta}
			if c.pageBounds != nil && len(c.pages.PageLocations) > 1 { // of one page, the chunk's statistics say as much
				if column.ColumnIndexOffset, column.ColumnIndexLength, err = w.putPart(c.pageBounds); err != nil {
					return nil, err
				}
			}
			if column.OffsetIndexOffset, column.OffsetIndexLength, err = w.putPart(&c.pages); err != nil {
				return nil, err
			}
			group.Columns = append(group.Columns, column)
		}
	}
	for range file.Columns {
		w.footer.ColumnOrders = append(w.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	w.footer.KeyValueMetadata = w.checksums.entries()
	footer, err := thrift.Marshal(compact, &w.footer)
	if err != nil {
		return nil, err
	}
	sealFooter(footer)
	w.put(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	if err := w.buffer.Flush(); err != nil {
		return nil, err
	}
	fileBuffers.Put(w.buffer)
	w.buffer, file.Size = nil, w.size
	return file, w.out.Close()
}

// Abort gives the file up, unless it has been closed.
func (w *Writer) Abort() { w.out.Abort() }

func (w *Writer) statistics() []ColumnStats {
	if len(w.groups) == 0 {
		return nil
	}
	columns := make([]ColumnStats, len(w.groups[0]))
	for i, first := range w.groups[0] {
		f, s := first.field, ColumnStats{ID: first.field.ID}
		var bounds types.Range
		for _, chunks := range w.groups {
			c := chunks[i]
			s.Size, s.Values, s.Nulls, s.NaNs = s.Size+c.meta.TotalCompressedSize, s.Values+c.meta.NumValues, s.Nulls+c.nulls, s.NaNs+c.nans
			bounds = bounds.Union(c.bounds)
		}
		if !f.Floating() {
			s.NaNs = -1
		}
		if !w.isKey(f) {
			bounds = f.Shorten(bounds, shortBound)
		}
		// No filter can name an element, and Iceberg's libraries bound none.
		if bounds.HasValues && f.Ordered() && !first.repeated {
			if s.Lower = f.AppendBinary([]byte{}, bounds.Lower); !bounds.Upper.Null {
				s.Upper = f.AppendBinary([]byte{}, bounds.Upper)
			}
		}
		columns[i] = s
	}
	slices.SortFunc(columns, func(a, b ColumnStats) int { return cmp.Compare(a.ID, b.ID) })
	return columns
}
