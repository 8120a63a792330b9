// Package source delivers raw records in chunks, from files or from Kafka, with
// the position that each chunk reaches. It is the only code that knows Kafka.
package source

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	// MaxRecordBytes is the longest line that a file may have.
	MaxRecordBytes = 64 << 20
	// ChunkRecords is the most records in a chunk.
	ChunkRecords = 4096
	// patience is how long Next waits for records.
	patience = 50 * time.Millisecond
	// holdBytes is how much of what cannot be read twice is held in memory.
	holdBytes = 128 << 20
)

// A Source is read by one goroutine, while another may hold and restore its chunks.
type Source interface {
	// Next returns up to limit records, which may be none if it has waited a
	// moment. It returns io.EOF after the last.
	Next(ctx context.Context, limit int) (*Chunk, error)
	// Hold keeps a chunk for Restore in as little memory as it can, given that
	// held bytes are held already. It reports whether it can take more.
	Hold(c *Chunk, held int) (more bool, err error)
	// Restore brings back a held chunk's records.
	Restore(c *Chunk) error
	Close()
}

// A Record is one Kafka record or one line.
type Record struct {
	Key, Value []byte // a nil Value deletes the Key's row
	Offset     int64  // or the line's number
	Partition  int32  // -1 in a file
}

// A Chunk is consecutive records of one topic or file.
type Chunk struct {
	Name    string
	Records []Record
	// Bytes is about how much memory the records take.
	Bytes int
	// Reached is where the source is after the chunk, as far as it has moved.
	Reached Position

	text []byte // a file's lines, which Records point into
	// The number of the line before text, and where text can be read again.
	line   int64
	origin origin
	// partial says that some lines of text have been passed over.
	partial bool
}

var chunks parallel.Pool[Chunk]

func newChunk(name string) *Chunk {
	c := chunks.Get()
	*c = Chunk{Name: name, Records: c.Records[:0], text: c.text[:0]}
	return c
}

// Release gives the chunk's memory to a later one.
func (c *Chunk) Release() {
	clear(c.Records)
	chunks.Put(c)
}

// Place says where a record is, for a message.
func (c *Chunk) Place(i int) string {
	r := c.Records[i]
	if r.Partition < 0 {
		return fmt.Sprintf("%s line %d", c.Name, r.Offset)
	}
	return fmt.Sprintf("topic %s partition %d offset %d", c.Name, r.Partition, r.Offset)
}

// A Position is a place in a topic, or in files that are loaded only once.
type Position struct {
	Topic snapshot.TopicPosition
	Files map[string]snapshot.FilePosition
}

// IsZero reports whether p says nothing.
func (p Position) IsZero() bool { return len(p.Topic.Offsets)+len(p.Files) == 0 }

// Advance overwrites p with all that a later position says.
func (p *Position) Advance(later Position) {
	if later.IsZero() {
		return
	}
	if p.Files == nil {
		p.Topic.Offsets, p.Files = map[int32]int64{}, map[string]snapshot.FilePosition{}
	}
	if later.Topic.ID != "" {
		p.Topic.ID = later.Topic.ID
	}
	maps.Copy(p.Topic.Offsets, later.Topic.Offsets)
	maps.Copy(p.Files, later.Files)
}
