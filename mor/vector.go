package mor

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/nilas-io/nilas/internal/storage"
)

// Deletion vectors are framed here, not by iceberg-go, whose bitmap goes to and
// from a Mask only one position at a time. A blob is a length, a magic number, a
// count of 32-bit bitmaps, each one's high bits and content, and a checksum.

// positionFieldID is that of the reserved column _pos.
const positionFieldID = 2147483645

// A Deletion is some dead rows of one data file.
type Deletion struct {
	Data *File
	Rows *Mask
}

// WriteVectors writes a Puffin file of one vector for each data file.
func WriteVectors(ctx context.Context, store storage.Creator, path string, deletions []Deletion) (_ []*File, err error) {
	defer blame(path, &err)
	file, err := store.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Abort()
	var blob bytes.Buffer
	out := &countingWriter{Writer: file}
	w, err := puffin.NewWriter(out)
	if err != nil {
		return nil, err
	}
	files := make([]*File, len(deletions))
	for i, d := range deletions {
		bitmap := roaring.FromDense(d.Rows.words, false)
		if d.Rows.Count() > 60*len(d.Rows.words) { // runs are worth looking for only where nearly all rows are dead
			bitmap = bitmap.Clone()
			bitmap.RunOptimize()
		}
		blob.Reset()
		header := binary.BigEndian.AppendUint32(nil, uint32(16+bitmap.GetSerializedSizeInBytes()))
		header = binary.LittleEndian.AppendUint32(header, dv.DVMagicNumber)
		blob.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(header, 1), 0))
		if _, err := bitmap.WriteTo(&blob); err != nil {
			return nil, err
		}
		blob.Write(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(blob.Bytes()[4:])))
		placed, err := w.AddBlob(puffin.BlobMetadataInput{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{positionFieldID},
			Properties: map[string]string{"cardinality": strconv.Itoa(d.Rows.Count()), "referenced-data-file": d.Data.Path},
		}, blob.Bytes())
		if err != nil {
			return nil, err
		}
		files[i] = &File{
			Content: iceberg.EntryContentPosDeletes, Format: iceberg.PuffinFile, Path: path, Partition: d.Data.Partition,
			Rows: int64(d.Rows.Count()), Target: d.Data.Path, Offset: placed.Offset, Length: placed.Length,
		}
	}
	if err := w.Finish(); err != nil {
		return nil, err
	}
	for _, f := range files {
		f.Size = out.size
	}
	return files, file.Close()
}

type countingWriter struct {
	io.Writer
	size int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	return w.Writer.Write(p)
}

func (s *Source) readVector(ctx context.Context, vector, data *File) (_ *Mask, err error) {
	defer blame(vector.Path, &err)
	if vector.Length < 20 || vector.Length > data.Rows*4+1024 {
		return nil, fmt.Errorf("a vector of %d bytes cannot be that of %d rows", vector.Length, data.Rows)
	}
	in, err := s.Store.Open(ctx, vector.Path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	blob := make([]byte, vector.Length)
	if err := in.ReadAt(ctx, blob, vector.Offset); err != nil {
		return nil, err
	}
	body, sum := blob[4:len(blob)-4], blob[len(blob)-4:]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum) || binary.LittleEndian.Uint32(body) != dv.DVMagicNumber {
		return nil, fmt.Errorf("damaged: the vector at byte %d fails its checksum", vector.Offset)
	}
	bitmap := roaring.New()
	if binary.LittleEndian.Uint64(body[4:]) > 0 {
		if _, err := bitmap.FromBuffer(body[16:]); err != nil {
			return nil, err
		}
	}
	if !bitmap.IsEmpty() && int64(bitmap.Maximum()) >= data.Rows {
		return nil, errors.New("it deletes rows past the end of " + data.Path)
	}
	m := &Mask{words: bitmap.ToDense()}
	for _, word := range m.words {
		m.count += bits.OnesCount64(word)
	}
	if int64(m.count) != vector.Rows {
		return nil, fmt.Errorf("the vector at byte %d deletes %d rows, and its manifest says %d", vector.Offset, m.count, vector.Rows)
	}
	return m, nil
}
