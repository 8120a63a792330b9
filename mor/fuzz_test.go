package mor_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// oneFile is a store in which every location has the same content.
type oneFile struct {
	storage.Store
	content []byte
}

func (f oneFile) Open(context.Context, string) (storage.Reader, error) { return f, nil }
func (oneFile) Close()                                                 {}

func (f oneFile) ReadAt(_ context.Context, p []byte, offset int64) error {
	_, err := bytes.NewReader(f.content).ReadAt(p, offset)
	return err
}

// The seed is another writer's file, uncompressed and without checksums, so that changes reach the decoders.
func FuzzAnyParquetIsAllItsRowsOrAnError(f *testing.F) {
	const count = 12
	rows := randomRows(f, 3*3000+count)
	schema := rows.Field.Project(types.IDs([]*types.Field{rows.Field.Child("flag"), rows.Field.Child("huge"), rows.Field.Child("name"), rows.Field.Child("grid"), rows.Field.Child("point")})...)
	for _, dictionary := range []bool{false, true} {
		var out bytes.Buffer
		own := types.NewVector(schema)
		own.AppendRange(rows.View(schema), rows.Len()-count, rows.Len())
		w := Must(pqarrow.NewFileWriter(schema.ArrowSchema(), &out, parquet.NewWriterProperties(parquet.WithDictionaryDefault(dictionary), parquet.WithStats(false)), pqarrow.DefaultWriterProps()))
		Check(f, w.Write(own.Arrow(schema.ArrowSchema(), func() {})))
		Check(f, w.Close())
		f.Add(out.Bytes())
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, got := &mor.File{Format: iceberg.ParquetFile, Path: "fuzzed.parquet", Rows: count, Size: int64(len(content))}, types.NewVector(schema)
		err := (&mor.Source{Store: oneFile{content: content}}).Scan(t.Context(), file, schema, nil, func(batch *types.Vector, _ []uint32) error {
			got.AppendRange(batch, 0, batch.Len())
			return nil
		})
		if err != nil {
			Fails(t, err, file.Path)
			return
		}
		for row := range count { // which panics if a column is short
			got.AppendText(nil, row)
		}
	})
}

func FuzzAnyVectorIsItsCountOrAnError(f *testing.F) {
	const prefix = "\xd1\xd3\x39\x64\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	f.Add([]byte(prefix+"\x3a\x30\x00\x00\x01\x00\x00\x00\x00\x00\x01\x00\x10\x00\x00\x00\x03\x00\x09\x00"), uint16(2))
	f.Fuzz(func(t *testing.T, body []byte, count uint16) {
		blob := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), crc32.ChecksumIEEE(body))
		data := &mor.File{Path: "data", Rows: 100_000}
		vector := &mor.File{Content: iceberg.EntryContentPosDeletes, Format: iceberg.PuffinFile, Path: "fuzzed.puffin", Rows: int64(count), Length: int64(len(blob))}
		dead, err := (&mor.Source{Store: oneFile{content: blob}}).Deletes().Dead(t.Context(), data, []*mor.File{vector})
		if err != nil {
			Fails(t, err, vector.Path)
		} else if live := dead.AppendLive(nil, 0, int(data.Rows)); len(live) != int(data.Rows-vector.Rows) {
			t.Fatalf("%d rows are left, where %d were deleted", len(live), count)
		}
	})
}
