package snapshot

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path"
	"regexp"
	"time"

	"github.com/google/uuid"
)

// A FileKind is the pattern of a kind of file's path below the table's location.
// The patterns are Iceberg's customary ones, which some stores insist on.
type FileKind string

const (
	// DataFile is for rows and position deletes.
	DataFile FileKind = "data/%s.parquet"
	// PrivateFile is for what only nilas reads. Spark's orphan removal passes
	// over names that start with an underscore.
	PrivateFile FileKind = privateFolder + "%s.parquet"

	privateFolder          = "data/_nilas/"
	manifestFile  FileKind = "metadata/%s-m0.avro"
	vectorFile    FileKind = "data/%s-deletes.puffin"
	// A SeaweedFS table bucket takes a Puffin file only under the name of statistics.
	fallbackVectorFile FileKind = "metadata/%s-deletes.stats"
)

func listFile(snapshotID int64) FileKind {
	return FileKind(fmt.Sprintf("metadata/snap-%d-1-%%s.avro", snapshotID))
}

// NewPath returns an unused location. The ID in it is six bytes of the time in
// milliseconds, the last four of the table's UUID, and six of a count that starts at
// random. Clean-up needs to know when a file was made and for which table, and
// storage can tell it neither.
func (v *View) NewPath(kind FileKind) string {
	var id uuid.UUID
	table := v.meta.TableUUID()
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	binary.BigEndian.PutUint64(id[8:], v.Table.named.Add(1))
	copy(id[6:], table[12:])
	return v.Location() + "/" + fmt.Sprintf(string(kind), id)
}

var ourName = regexp.MustCompile(`^(?:snap-\d+-1-)?([0-9a-f-]{36})(?:\.parquet|(?:-m0)?\.avro|-deletes\.puffin|-deletes\.stats)$`)

// madeAt returns when NewPath named a file, if it did so for this table.
func (v *View) madeAt(location string) (made time.Time, ours bool) {
	m := ourName.FindStringSubmatch(path.Base(location))
	if m == nil {
		return made, false
	}
	id, err := uuid.Parse(m[1])
	table := v.meta.TableUUID()
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16)), err == nil && bytes.Equal(id[6:10], table[12:])
}

func (v *View) privatePath(name string) string {
	return v.Location() + "/" + privateFolder + path.Base(name)
}
