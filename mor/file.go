// Package mor reads and writes the files of a merge-on-read table: Parquet
// data with its statistics, deletion vectors, and position and equality
// deletes. It answers which rows of a data file are live.
//
// Pages are assembled here from parquet-go's encodings, codecs and Thrift
// structures, because its row and value interfaces box every cell.
//
// Files never change once closed. A Reader and a DeleteReader may be shared by
// goroutines; a Writer and a Cursor may not.
//
// The package serves nilas's own packages, and its API may change in any
// release. Programs use packages reader and writer.
package mor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/types"
)

// A File is what a manifest says of a data file, a delete file, or one vector
// within a Puffin file.
type File struct {
	Content    iceberg.ManifestEntryContent
	Format     iceberg.FileFormat
	Path       string
	Partition  types.Partition
	Rows, Size int64
	Columns    []ColumnStats // by ascending ID

	SplitOffsets []int64
	SortOrderID  *int
	FirstRowID   *int64
	KeyMetadata  []byte
	EqualityIDs  []int

	// Target is the data file that position deletes apply to, if there is just one.
	Target string
	// Offset and Length place a vector in its Puffin file.
	Offset, Length int64

	// Sequence is the data sequence number. A new file leaves it 0 to take its
	// commit's.
	Sequence, FileSequence, SnapshotID int64
}

// A FileID tells the entries of one snapshot apart.
type FileID struct {
	Path   string
	Offset int64
}

// ID returns f's identity.
func (f *File) ID() FileID { return FileID{f.Path, f.Offset} }

// IsData reports whether f holds rows rather than deletes.
func (f *File) IsData() bool { return f.Content == iceberg.EntryContentData }

// IsVector reports whether f is a deletion vector.
func (f *File) IsVector() bool { return f.Format == iceberg.PuffinFile }

// IsEquality reports whether f holds equality deletes.
func (f *File) IsEquality() bool { return f.Content == iceberg.EntryContentEqDeletes }

// Bytes returns the storage that f itself takes.
func (f *File) Bytes() int64 {
	if f.IsVector() {
		return f.Length
	}
	return f.Size
}

// ColumnStats describe one primitive column of a file. A count of -1 and a nil
// bound are unknown.
type ColumnStats struct {
	ID                        int
	Size, Values, Nulls, NaNs int64
	Lower, Upper              []byte
}

// Range returns what f's statistics say of a column.
func (f *File) Range(column *types.Field) types.Range {
	i, ok := slices.BinarySearchFunc(f.Columns, column.ID, func(c ColumnStats, id int) int { return cmp.Compare(c.ID, id) })
	if !ok {
		return types.AnyRange
	}
	c := &f.Columns[i]
	known := types.Range{
		HasValues: c.Values < 0 || c.Values > max(c.Nulls, 0)+max(c.NaNs, 0),
		HasNulls:  c.Nulls != 0,
		HasNaNs:   c.NaNs != 0,
	}
	return column.RangeOfBinary(known, c.Lower, c.Upper)
}

// An Error is a failure to read or write one file.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("file %s: %v", e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// blame names the file in *err. The decoders trust lengths and positions in a
// file, and panic on a damaged one, so it turns that into an error too.
func blame(path string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("damaged: %v", cause)
	}
	if _, named := (*err).(*Error); *err != nil && !named { //nolint:errorlint // only the outermost error matters
		*err = &Error{path, *err}
	}
}

// The reserved columns of Iceberg's row lineage and position deletes.
var (
	RowID           = &types.Field{ID: 2147483540, Name: "_row_id", Kind: types.Long}
	UpdatedSequence = &types.Field{ID: 2147483539, Name: "_last_updated_sequence_number", Kind: types.Long}

	deletedPath     = &types.Field{ID: 2147483546, Name: "file_path", Kind: types.String, Required: true}
	deletedPosition = &types.Field{ID: 2147483545, Name: "pos", Kind: types.Long, Required: true}
	positionSchema  = types.NewSchema(deletedPath, deletedPosition)
)

// FindTarget sets Target from the bounds of a position-delete file, which is
// all that a version 2 manifest keeps of it.
func (f *File) FindTarget() {
	if r := f.Range(deletedPath); f.Target == "" && !f.IsEquality() && !r.Lower.Null && types.Compare(r.Lower, r.Upper) == 0 {
		f.Target = string(r.Lower.Bytes)
	}
}

// MayDeleteFrom reports whether a delete file of the same partition, or a
// global one, may remove rows of data.
func (f *File) MayDeleteFrom(data *File) bool {
	switch {
	case f.IsEquality():
		return f.Sequence > data.Sequence
	case f.Sequence < data.Sequence:
		return false
	case f.Target != "":
		return f.Target == data.Path
	}
	return f.Range(deletedPath).Overlaps(deletedPath.RangeOf(types.Value{Bytes: []byte(data.Path)}))
}
