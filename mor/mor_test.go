package mor_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/nilas-io/nilas/internal/decode"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

var local = &mor.Source{Store: storage.Local{}}

func randomRows(t testing.TB, n int) *types.Vector {
	var declared []string
	for _, c := range model.Columns {
		declared = append(declared, c.Name+":"+c.Type)
	}
	random, chunk := rand.New(rand.NewPCG(1, 1)), new(source.Chunk)
	for i := range n {
		row := model.Row{}
		for c, column := range model.Columns {
			if (i/3000+c)%4 != 0 && random.IntN(6) > 0 { // some pages have only nulls
				row[column.Name] = column.Value(random)
			}
		}
		chunk.Records = append(chunk.Records, source.Record{Value: model.Lines(row)})
	}
	var d decode.Decoder
	Check(t, d.Decode(chunk, types.NewSchema(Must(types.ParseType("struct<"+strings.Join(declared, ",")+">")).Children...).Renumbered(), &decode.Rules{}))
	return d.Changes.Rows
}

func write(t *testing.T, rows *types.Vector) *mor.File {
	return Must(mor.WriteFile(t.Context(), local.Store, filepath.Join(t.TempDir(), "rows.parquet"), mor.Layout{Schema: rows.Field}, rows, types.Sequence(nil, 0, rows.Len())))
}

func expectRows(t *testing.T, got, all *types.Vector, positions []uint32) {
	t.Helper()
	if got.Len() != len(positions) {
		t.Fatalf("got %d rows, want %d", got.Len(), len(positions))
	}
	for i, position := range positions {
		if a, b := got.AppendText(nil, i), all.AppendText(nil, int(position)); !bytes.Equal(a, b) {
			t.Fatalf("row %d:\ngot  %s\nwant %s", position, a, b)
		}
	}
}

// expectFile reads every row, every few rows, and a handful, both ways.
func expectFile(t *testing.T, file *mor.File, all *types.Vector) {
	r, random := Must(local.Open(t.Context(), file)), rand.New(rand.NewPCG(2, 2))
	defer r.Close()
	for n, oneIn := range []int{1, 3, 3, 2500, 2500} {
		got, chosen := types.NewVector(all.Field), []uint32(nil)
		for group := range r.Groups() {
			from, to := r.Span(group)
			positions := slices.DeleteFunc(types.Sequence(nil, from, to), func(uint32) bool { return random.IntN(oneIn) != 0 })
			cursor := Must(r.Cursor(t.Context(), group, all.Field, n%2 == 0))
			for some := range slices.Chunk(positions, 1+777/oneIn) {
				Check(t, cursor.Read(t.Context(), got, some))
			}
			cursor.Close()
			chosen = append(chosen, positions...)
		}
		expectRows(t, got, all, chosen)
	}
}

func TestArrowsReaderAndOursReadWhatWeWrite(t *testing.T) {
	rows := randomRows(t, 20_000)
	file := write(t, rows)
	expectFile(t, file, rows)

	table := Must(pqarrow.ReadTable(t.Context(), bytes.NewReader(Must(os.ReadFile(file.Path))), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	got := types.NewVector(rows.Field)
	for batches := array.NewTableReader(table, 5000); batches.Next(); {
		batch := array.RecordToStructArray(batches.RecordBatch())
		for add, i := got.ArrowAppender(batch), 0; i < batch.Len(); i++ {
			Check(t, add(i))
		}
	}
	expectRows(t, got, rows, types.Sequence(nil, 0, rows.Len()))
}

func TestWeReadWhatArrowWrites(t *testing.T) {
	rows := randomRows(t, 9000)
	deltas := []parquet.WriterProperty{parquet.WithDictionaryDefault(false), parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Gzip)}
	for encoding, columns := range map[parquet.Encoding][]string{
		parquet.Encodings.DeltaBinaryPacked: {"small", "big", "instant"}, parquet.Encodings.DeltaByteArray: {"name"},
		parquet.Encodings.DeltaLengthByteArray: {"bytes"}, parquet.Encodings.ByteStreamSplit: {"single", "real"}, parquet.Encodings.RLE: {"flag"},
	} {
		for _, column := range columns {
			deltas = append(deltas, parquet.WithEncodingFor(column, encoding))
		}
	}
	for name, properties := range map[string][]parquet.WriterProperty{
		"dictionaries that overflow": {parquet.WithDictionaryPageSizeLimit(500), parquet.WithCompression(compress.Codecs.Snappy)},
		"deltas in version 2 pages":  deltas,
		"indexed, in groups":         {parquet.WithPageIndexEnabled(true), parquet.WithMaxRowGroupLength(4000), parquet.WithStoreDecimalAsInteger(true)},
	} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			own, schema := types.NewVector(rows.Field), rows.Field.ArrowSchema()
			own.AppendRange(rows, 0, rows.Len())
			w := Must(pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(append(properties, parquet.WithDataPageSize(2000))...), pqarrow.DefaultWriterProps()))
			Check(t, w.Write(own.Arrow(schema, func() {})))
			Check(t, w.Close())
			file := &mor.File{Format: iceberg.ParquetFile, Path: filepath.Join(t.TempDir(), "rows.parquet"), Rows: int64(rows.Len()), Size: int64(out.Len())}
			Check(t, os.WriteFile(file.Path, out.Bytes(), 0o600))
			expectFile(t, file, rows)
		})
	}
}

func TestDamageIsAnErrorThatNamesTheFile(t *testing.T) {
	rows := randomRows(t, 400)
	file := write(t, rows)
	whole := Must(os.ReadFile(file.Path))
	flipped := slices.Clone(whole)
	flipped[len(whole)/3] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)/2], nil, flipped, make([]byte, len(whole))} {
		Check(t, os.WriteFile(file.Path, damaged, 0o600))
		Fails(t, local.Scan(t.Context(), file, rows.Field, nil, func(*types.Vector, []uint32) error { return nil }), file.Path)
	}
}

func TestVectorsAreWhatIcebergGoReads(t *testing.T) {
	const rows = 200_000
	var deletions []mor.Deletion
	for _, every := range []uint32{1, 3, 1000, 1000, rows} { // runs, bitmaps and arrays
		d := mor.Deletion{Data: &mor.File{Path: fmt.Sprint("data-", len(deletions)), Rows: rows}, Rows: new(mor.Mask)}
		for position := every - 1; position < rows; position += every {
			d.Rows.Set(position)
		}
		deletions = append(deletions, d)
	}
	path := filepath.Join(t.TempDir(), "deletes.puffin")
	vectors := Must(mor.WriteVectors(t.Context(), local.Store, path, deletions))
	content := Must(os.ReadFile(path))
	for i, blob := range Must(Must(puffin.NewReader(bytes.NewReader(content))).ReadAllBlobs()) {
		d := deletions[slices.IndexFunc(deletions, func(d mor.Deletion) bool { return d.Data.Path == blob.Metadata.Properties["referenced-data-file"] })]
		theirs := Must(dv.DeserializeDV(blob.Data, int64(d.Rows.Count())))
		ours := Must(local.Deletes().Dead(t.Context(), d.Data, vectors[i:i+1]))
		for position := range d.Rows.All() {
			if !theirs.Contains(uint64(position)) || !ours.Has(position) || ours.Count() != d.Rows.Count() {
				t.Fatalf("%s lacks %d", d.Data.Path, position)
			}
		}
		// No vector may fit in a read of the one before it: see WriteVectors.
		if before := vectors[max(i-1, 0)]; i > 0 && vectors[i].Offset+vectors[i].Length <= before.Offset+2*before.Length {
			t.Errorf("vector %d is in DuckDB's way", i)
		}
	}
	content[vectors[0].Offset+20] ^= 1
	Check(t, os.WriteFile(path, content, 0o600))
	_, err := local.Deletes().Dead(t.Context(), deletions[0].Data, vectors[:1])
	Fails(t, err, path, "checksum")
}

// Page headers are the only bytes of our files that no checksum covers.
func TestEveryWrongBitIsAnErrorOrHarmless(t *testing.T) {
	rows := types.NewVector(types.NewSchema(Must(types.ParseType("struct<n:long,few:string,list:list<int>>")).Children...).Renumbered())
	for i := range 2600 {
		rows.Children[0].AppendWord(int64(i))
		rows.Children[1].Append(types.Value{Bytes: []byte{byte('a' + i%3)}, Null: i%7 == 0})
		for range i % 3 {
			rows.Children[2].Children[0].AppendWord(int64(i % 5))
		}
		rows.Children[2].EndNested()
		rows.EndNested()
	}
	file := Must(mor.WriteFile(t.Context(), local.Store, filepath.Join(t.TempDir(), "rows.parquet"), mor.Layout{Schema: rows.Field, LookedUp: rows.Field.Children}, rows, types.Sequence(nil, 0, rows.Len())))
	content, positions := Must(os.ReadFile(file.Path)), []uint32{1, 1400, 1402}
	source := &mor.Source{Store: oneFile{content: content}}
	for bit := range 8 * (len(content) - int(binary.LittleEndian.Uint32(content[len(content)-8:]))) {
		content[bit/8] ^= 1 << (bit % 8)
		for _, sparse := range []bool{false, true} {
			got := types.NewVector(rows.Field)
			r, err := source.Open(t.Context(), file)
			if err == nil {
				cursor := Must(r.Cursor(t.Context(), 0, rows.Field, sparse))
				err = cmp.Or(cursor.Read(t.Context(), got, positions), cursor.Finish(t.Context()))
				cursor.Close()
			}
			if err == nil {
				expectRows(t, got, rows, positions)
			} else {
				Fails(t, err, file.Path)
			}
		}
		content[bit/8] ^= 1 << (bit % 8)
	}
}

func TestAFileDerivedFromOursIsNotHeldToOurChecksums(t *testing.T) {
	rows := randomRows(t, 100)
	ours := Must(parquetfile.OpenParquetFile(write(t, rows).Path, false))
	defer func() { Check(t, ours.Close()) }()
	var out bytes.Buffer
	schema := rows.Field.ArrowSchema()
	w := Must(pqarrow.NewFileWriter(schema, &out, nil, pqarrow.DefaultWriterProps()))
	for _, entry := range ours.MetaData().KeyValueMetadata() {
		Check(t, w.AppendKeyValueMetadata(entry.Key, *entry.Value))
	}
	Check(t, w.Write(randomRows(t, 100).Arrow(schema, func() {})))
	Check(t, w.Close())
	file := &mor.File{Format: iceberg.ParquetFile, Path: filepath.Join(t.TempDir(), "derived.parquet"), Rows: 100, Size: int64(out.Len())}
	Check(t, os.WriteFile(file.Path, out.Bytes(), 0o600))
	expectFile(t, file, rows)
}

func TestRowsSurviveADump(t *testing.T) {
	rows, random := randomRows(t, 7000), rand.New(rand.NewPCG(3, 3))
	got := types.NewVector(rows.Field)
	for range 300 {
		from := random.IntN(rows.Len())
		to := min(from+1+random.IntN(1<<random.IntN(8)), rows.Len())
		if rest := got.Load(rows.Dump(nil, from, to)); len(rest) > 0 {
			t.Fatalf("%d bytes are left over", len(rest))
		}
		expectRows(t, got, rows, types.Sequence(nil, from, to))
	}
}
