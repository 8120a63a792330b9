package mor

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
)

// A Source is where a table's files are, and what is needed to understand them.
type Source struct {
	Store storage.Store
	// Names gives the names under which a field may appear in files that have
	// no field IDs.
	Names map[int][]string
	// Columns returns a schema of just the given columns, present or past, or
	// nil if the table has never had them all.
	Columns func(ids []int) *types.Field
}

// A Reader reads one Parquet file.
type Reader struct {
	File      *File
	source    *Source
	in        storage.Reader
	footer    format.FileMetaData
	root      *node
	hasIDs    bool
	checksums map[int64]uint32 // of filters and indexes, by offset
	starts    []int            // the position of each row group's first row, then the row count

	// The end of the file, which in a small one is all of it.
	tail   []byte
	tailAt int64

	// Indexes, bloom filters and dictionaries that sparse reads have loaded, by offset.
	loaded sync.Map
	held   atomic.Int64
}

// Open reads a file's footer. The caller closes the Reader.
func (s *Source) Open(ctx context.Context, file *File) (_ *Reader, err error) {
	defer blame(file.Path, &err)
	switch {
	case file.Format != iceberg.ParquetFile:
		return nil, fmt.Errorf("nilas reads only Parquet, and this is %s", file.Format)
	case file.Rows > math.MaxUint32:
		return nil, fmt.Errorf("it has more than %d rows", math.MaxUint32)
	}
	in, err := s.Store.Open(ctx, file.Path)
	if err != nil {
		return nil, err
	}
	r := &Reader{File: file, source: s, in: in, tailAt: file.Size}
	if err := r.readFooter(ctx); err != nil {
		in.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) readFooter(ctx context.Context) (err error) {
	defer blame(r.File.Path, &err)
	guess := int64(8 << 10)
	if storage.IsS3(r.File.Path) {
		guess = 128 << 10
	}
	at := max(r.File.Size-guess, 0)
	if r.tail, err = r.read(ctx, nil, at, int(r.File.Size-at)); err != nil {
		return err
	}
	if r.tailAt = at; len(r.tail) < 12 || string(r.tail[len(r.tail)-4:]) != magic {
		return errors.New("it does not end as an unencrypted Parquet file does")
	}
	length := int(binary.LittleEndian.Uint32(r.tail[len(r.tail)-8:]))
	encoded, err := r.read(ctx, nil, r.File.Size-8-int64(length), length)
	if err == nil {
		err = thrift.Unmarshal(compact, encoded, &r.footer)
	}
	if err == nil {
		err = r.checkFooter(encoded)
	}
	if err != nil {
		return fmt.Errorf("its footer: %w", err)
	}
	r.held.Store(int64(len(r.tail) + 8*length))
	var leaves int
	r.root, _ = parseSchema(r.footer.Schema, 0, 0, &leaves)
	for _, e := range r.footer.Schema {
		r.hasIDs = r.hasIDs || e.FieldID > 0
	}
	r.starts = []int{0}
	for g, group := range r.footer.RowGroups {
		if len(group.Columns) != leaves {
			return fmt.Errorf("row group %d has %d of its %d columns", g, len(group.Columns), leaves)
		}
		r.starts = append(r.starts, r.starts[g]+int(group.NumRows))
	}
	if rows := r.starts[len(r.starts)-1]; int64(rows) != r.File.Rows {
		return fmt.Errorf("it has %d rows, and its manifest says %d", rows, r.File.Rows)
	}
	return nil
}

// read returns a range of the file, in buffer if it fits.
func (r *Reader) read(ctx context.Context, buffer []byte, offset int64, length int) ([]byte, error) {
	if offset < 0 || length < 0 || offset+int64(length) > r.File.Size {
		return nil, fmt.Errorf("damaged: it refers to %d bytes at %d, of %d in all", length, offset, r.File.Size)
	}
	if offset >= r.tailAt {
		return append(buffer[:0], r.tail[offset-r.tailAt:][:length]...), nil
	}
	buffer, _ = types.Extend(buffer[:0], length)
	return buffer, r.in.ReadAt(ctx, buffer, offset)
}

func (r *Reader) readThrift(ctx context.Context, offset int64, length int, structure any) error {
	b, err := r.readPart(ctx, offset, length)
	if err != nil {
		return err
	}
	return thrift.Unmarshal(compact, b, structure)
}

// Close releases the file.
func (r *Reader) Close() { r.in.Close() }

// Held returns about how much memory r holds.
func (r *Reader) Held() int64 { return r.held.Load() }

// Groups returns the number of row groups.
func (r *Reader) Groups() int { return len(r.footer.RowGroups) }

// Span returns the positions from:to of a row group's rows in the file.
func (r *Reader) Span(group int) (from, to int) { return r.starts[group], r.starts[group+1] }

// remember returns what load makes of the structure at offset, loading it once.
func remember[T any](r *Reader, offset int64, load func() (value T, size int, err error)) (T, error) {
	if known, ok := r.loaded.Load(offset); ok {
		return known.(T), nil
	}
	value, size, err := load()
	if err == nil {
		r.loaded.Store(offset, value)
		r.held.Add(int64(size))
	}
	return value, err
}

// Scan calls visit with each batch of the rows that are not dead, and their
// positions. Both are reused once visit returns.
func (s *Source) Scan(ctx context.Context, file *File, schema *types.Field, dead *Mask, visit func(batch *types.Vector, positions []uint32) error) error {
	if dead.Count() == int(file.Rows) {
		return nil
	}
	r, err := s.Open(ctx, file)
	if err != nil {
		return err
	}
	defer r.Close()
	batch, positions := types.NewVector(schema), []uint32(nil)
	for group := range r.Groups() {
		cursor, err := r.Cursor(ctx, group, schema, false)
		for from, end := r.Span(group); from < end && err == nil; from += r.BatchRows(group) {
			if positions = dead.AppendLive(positions[:0], from, min(from+r.BatchRows(group), end)); len(positions) > 0 {
				batch.Reset(schema)
				if err = cursor.Read(ctx, batch, positions); err == nil {
					err = visit(batch, positions)
				}
			}
		}
		if err == nil {
			err = cursor.Finish(ctx)
		}
		if err != nil {
			return err
		}
		cursor.Close()
	}
	return nil
}

// BatchRows returns how many of a group's rows make a batch of a few megabytes.
func (r *Reader) BatchRows(group int) int {
	g := &r.footer.RowGroups[group]
	return int(min(pageRows, (4<<20)*g.NumRows/max(g.TotalByteSize, 1)+1))
}
