package mor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"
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
const vectorFraming = 4 + 4 + 8 + 4 + 4

// positionFieldID is that of the reserved column _pos.
const positionFieldID = 2147483645

// A Deletion is some dead rows of one data file.
type Deletion struct {
	Data *File
	Rows *Mask
}

const puffinMagic = "PFA1"

// WriteVectors writes a Puffin file of one vector for each data file.
//
// The vectors go from short to long, with a spare byte between equals. DuckDB
// 1.5 lets a read run on into a gap that is no longer than the read itself, and
// then takes the earlier vector for the one in the gap.
func WriteVectors(ctx context.Context, store storage.Creator, path string, deletions []Deletion) (_ []*File, err error) {
	defer blame(path, &err)
	files, bitmaps := make([]*File, len(deletions)), map[*File]*roaring.Bitmap{}
	for i, d := range deletions {
		bitmap := roaring.FromDense(d.Rows.words, false)
		if d.Rows.Count() > 60*len(d.Rows.words) { // runs are worth looking for only where nearly all rows are dead
			bitmap = bitmap.Clone()
			bitmap.RunOptimize()
		}
		files[i] = &File{
			Content: iceberg.EntryContentPosDeletes, Format: iceberg.PuffinFile, Path: path, Partition: d.Data.Partition,
			Rows: int64(d.Rows.Count()), Target: d.Data.Path, Length: int64(bitmap.GetSerializedSizeInBytes()) + vectorFraming,
		}
		bitmaps[files[i]] = bitmap
	}
	slices.SortStableFunc(files, func(a, b *File) int { return cmp.Compare(a.Length, b.Length) })

	out := chunkBuffers.Get()
	defer chunkBuffers.Put(out)
	out.Reset()
	out.WriteString(puffinMagic)
	var footer puffin.Footer
	for i, f := range files {
		if i > 0 && files[i-1].Length == f.Length {
			out.WriteByte(0)
		}
		f.Offset = int64(out.Len())
		if err := appendVector(out, bitmaps[f], f.Length); err != nil {
			return nil, err
		}
		footer.Blobs = append(footer.Blobs, puffin.BlobMetadata{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{positionFieldID}, Offset: f.Offset, Length: f.Length,
			Properties: map[string]string{"cardinality": strconv.FormatInt(f.Rows, 10), "referenced-data-file": f.Target},
		})
	}
	described, err := json.Marshal(footer)
	if err != nil {
		return nil, err
	}
	const noFlags = "\x00\x00\x00\x00"
	out.Write(append(binary.LittleEndian.AppendUint32(append([]byte(puffinMagic), described...), uint32(len(described))), noFlags+puffinMagic...))
	for _, f := range files {
		f.Size = int64(out.Len())
	}
	return files, storage.Put(ctx, store, path, out.Bytes())
}

func appendVector(out *bytes.Buffer, bitmap *roaring.Bitmap, length int64) error {
	out.Write(binary.BigEndian.AppendUint32(nil, uint32(length-8)))
	start := out.Len()
	out.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(nil, dv.DVMagicNumber), 1), 0))
	_, err := bitmap.WriteTo(out)
	out.Write(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(out.Bytes()[start:])))
	return err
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
