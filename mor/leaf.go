package mor

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
)

// A leaf walks the pages of one column chunk.
type leaf struct {
	*page
	cursor *Cursor
	chunk  *format.ColumnChunk
	// taken are the levels of the slots last read, if the leaf is nested.
	taken  levels
	nested bool

	next, end int64 // the offsets of the next page and of the chunk's end
	window    []byte
	windowAt  int64

	// In a column that does not repeat, the page in hand holds rows row:endRow.
	// In one that does, slot is the next to read, and endRow follows the row
	// of the last slot read.
	row, endRow, slot int
	// No checksum covers a page's header. So slots adds up what they say, and
	// after a jump, pageEnd is the row at which the offset index ends the page.
	slots, pageEnd int
}

var pageBuffers parallel.Pool[page]

func (c *Cursor) newLeaf(f *types.Field, n *node, entryDef byte, nested bool) (*leaf, error) {
	chunk := &c.reader.footer.RowGroups[c.group].Columns[n.column]
	l := &leaf{
		page: pageBuffers.Get(), cursor: c, chunk: chunk, nested: nested, next: chunk.MetaData.DataPageOffset,
		taken: levels{maxDef: n.def, maxRep: n.rep, entryDef: entryDef},
	}
	if at := chunk.MetaData.DictionaryPageOffset; at > 0 && at < l.next {
		l.next = at
	}
	l.end = l.next + chunk.MetaData.TotalCompressedSize
	l.row, _ = c.reader.Span(c.group)
	l.endRow, l.exact = l.row, len(c.reader.checksums) > 0
	c.leaves = append(c.leaves, l)
	return l, l.reset(f, n, chunk.MetaData.Codec)
}

func (l *leaf) read(ctx context.Context, v *types.Vector, positions []uint32) error {
	l.taken.def, l.taken.rep = l.taken.def[:0], l.taken.rep[:0]
	if l.taken.maxRep > 0 {
		return l.readRepeated(ctx, v, positions)
	}
	for len(positions) > 0 {
		first := int(positions[0])
		if first >= l.endRow {
			if err := l.advance(ctx, first); err != nil {
				return err
			}
		}
		n, _ := slices.BinarySearch(positions, uint32(l.endRow))
		if run := int(positions[n-1])-first == n-1; run && !l.nested {
			l.appendRange(v, first-l.row, first-l.row+n)
		} else {
			l.chosen, _ = types.Extend(l.chosen[:0], n)
			for i, p := range positions[:n] {
				l.chosen[i] = p - uint32(l.row)
			}
			if l.nested {
				l.taken.def = types.Gather(l.taken.def, l.definitions(), l.chosen)
			}
			l.appendChosen(v)
		}
		positions = positions[n:]
	}
	return nil
}

// readRepeated goes slot by slot, since a row may go on in the next page.
func (l *leaf) readRepeated(ctx context.Context, v *types.Vector, positions []uint32) error {
	for len(positions) > 0 {
		if l.slot == len(l.rep) {
			if l.next >= l.end && len(positions) == 1 && int(positions[0]) == l.endRow-1 {
				return nil
			}
			if err := l.advance(ctx, int(positions[0])); err != nil {
				return err
			}
			l.slot = 0
		}
		def := l.definitions()
		for l.chosen = l.chosen[:0]; l.slot < len(l.rep); l.slot++ {
			if l.rep[l.slot] == 0 {
				if int(positions[0]) < l.endRow {
					if positions = positions[1:]; len(positions) == 0 {
						break
					}
				}
				l.endRow++
			}
			if int(positions[0]) == l.endRow-1 {
				l.taken.def, l.taken.rep = append(l.taken.def, def[l.slot]), append(l.taken.rep, l.rep[l.slot])
				if def[l.slot] >= l.taken.entryDef {
					l.chosen = append(l.chosen, uint32(l.slot))
				}
			}
		}
		l.appendChosen(v)
	}
	return nil
}

// advance decodes the next page that may hold the row.
func (l *leaf) advance(ctx context.Context, row int) error {
	if l.cursor.sparse {
		if err := l.jump(ctx, row); err != nil {
			return err
		}
	}
	for {
		header, at, err := l.nextHeader(ctx)
		if err != nil {
			return err
		}
		slots := slotsOf(header)
		if header.Type != format.DictionaryPage {
			if l.taken.maxRep == 0 {
				if l.row, l.endRow = l.endRow, l.endRow+slots; l.pageEnd != 0 && l.endRow != l.pageEnd {
					return errMiscounted
				}
			}
			if slots == 0 || l.taken.maxRep == 0 && row >= l.endRow {
				continue
			}
		}
		if err := l.decodeAt(ctx, header, at); err != nil || header.Type != format.DictionaryPage {
			return err
		}
	}
}

// jump moves to the row's page by the offset index, if the file has one.
func (l *leaf) jump(ctx context.Context, row int) error {
	r := l.cursor.reader
	pages, err := r.pageLocations(ctx, l.chunk)
	if err != nil || len(pages) == 0 {
		return err
	}
	if l.next < pages[0].Offset && l.field != nil {
		// A schema widens a column's type, but a handle reads with only one.
		if l.dictionary, err = remember(r, l.next, func() (*types.Vector, int, error) {
			header, at, err := l.nextHeader(ctx)
			if err == nil {
				err = l.decodeAt(ctx, header, at)
			}
			own := types.NewVector(l.field)
			own.AppendRange(&l.entries, 0, l.entries.Len())
			return own, own.Size(), err
		}); err != nil {
			return err
		}
	}
	start, end := r.Span(l.cursor.group)
	after := sort.Search(len(pages), func(i int) bool { return start+int(pages[i].FirstRowIndex) > row })
	if after < len(pages) {
		end = start + int(pages[after].FirstRowIndex)
	}
	if target := pages[after-1]; target.Offset >= l.next {
		l.next, l.endRow, l.pageEnd = target.Offset, start+int(target.FirstRowIndex), end
		_, err = l.fetch(ctx, l.next, int(target.CompressedPageSize))
	}
	return err
}

const (
	// headerGuess is read beyond each page, so that one read serves for a page and
	// the next one's header.
	headerGuess = 256
	// A cursor that is not sparse reads at least this much at a time.
	readAhead = 64 << 10
)

func (l *leaf) fetch(ctx context.Context, at int64, n int) (_ []byte, err error) {
	if at < l.windowAt || at+int64(n) > l.windowAt+int64(len(l.window)) {
		if at+int64(n) > l.end {
			return nil, errors.New("damaged: a page runs past the end of its column")
		}
		length := n + headerGuess
		if !l.cursor.sparse {
			length = max(length, readAhead)
		}
		if l.stored, err = l.cursor.reader.read(ctx, l.stored, at, min(length, int(l.end-at))); err != nil {
			return nil, err
		}
		l.window, l.windowAt = l.stored, at
	}
	return l.window[at-l.windowAt:][:n], nil
}

// nextHeader steps over one page, and returns its header and where its body is.
func (l *leaf) nextHeader(ctx context.Context) (*format.PageHeader, int64, error) {
	left := int(l.end - l.next)
	if left <= 0 {
		return nil, 0, errors.New("damaged: it has fewer values than rows")
	}
	for n := min(headerGuess, left); ; n = min(16*n, left) {
		b, err := l.fetch(ctx, l.next, n)
		if err != nil {
			return nil, 0, err
		}
		in := compact.NewReaderFromBytes(b)
		l.header = format.PageHeader{}
		if err = thrift.NewDecoder(in).Decode(&l.header); err == nil && l.header.CompressedPageSize >= 0 {
			at := l.next + int64(in.BytesRead())
			l.next, l.slots = at+int64(l.header.CompressedPageSize), l.slots+slotsOf(&l.header)
			return &l.header, at, nil
		}
		if n == left {
			return nil, 0, fmt.Errorf("damaged: the page header at byte %d is unreadable", l.next)
		}
	}
}

func slotsOf(header *format.PageHeader) int {
	return int(header.DataPageHeader.V.NumValues) + int(header.DataPageHeaderV2.V.NumValues)
}

var errMiscounted = errors.New("damaged: a page's header has the wrong number of values")

// finish checks the headers of a chunk that has been walked from its start.
func (l *leaf) finish(ctx context.Context) error {
	for l.pageEnd == 0 && l.next < l.end && int64(l.slots) < l.chunk.MetaData.NumValues {
		if _, _, err := l.nextHeader(ctx); err != nil {
			return err
		}
	}
	if l.pageEnd == 0 && int64(l.slots) != l.chunk.MetaData.NumValues {
		return errMiscounted
	}
	return nil
}

func (l *leaf) decodeAt(ctx context.Context, header *format.PageHeader, at int64) error {
	body, err := l.fetch(ctx, at, int(header.CompressedPageSize))
	if err != nil {
		return err
	}
	if header.CRC != 0 && int32(crc32.ChecksumIEEE(body)) != header.CRC {
		return fmt.Errorf("damaged: the page at byte %d fails its checksum", at)
	}
	if l.slots < 0 || int64(l.slots) > l.chunk.MetaData.NumValues || slotsOf(header) < 0 {
		return errMiscounted
	}
	if stated := header.DataPageHeader.V.Encoding; header.Type == format.DataPage && l.exact && !slices.Contains(l.chunk.MetaData.Encoding, stated) {
		return fmt.Errorf("damaged: the page at byte %d has an encoding that its column has not", at)
	}
	if err := l.decode(header, body); err != nil {
		return fmt.Errorf("the page at byte %d: %w", at, err)
	}
	return nil
}
