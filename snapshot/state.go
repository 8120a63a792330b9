package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/mor"
)

// stateKey names the state in a snapshot's summary, and its copy in the table's
// properties.
const stateKey = "nilas.state"

// State is what nilas must know to carry on. Each of its snapshots has all of
// it, so it commits with the rows and follows a rollback.
type State struct {
	// Sequence is that of the snapshot that this state was written for.
	Sequence int64 `json:"sequence"`
	// Checked is the sequence number up to which each key is known to be live
	// once. A data file with a greater one is another engine's.
	Checked int64 `json:"checked"`
	// Epoch rises with each order that running writers must notice.
	Epoch  int64 `json:"epoch,omitempty"`
	Paused bool  `json:"paused,omitempty"`
	// Definition is a hash of how the stream's records become rows.
	Definition string `json:"definition,omitempty"`
	// DeleteWhen is the rule, as COLUMN=VALUE, for runs that give none.
	DeleteWhen string `json:"delete-when,omitempty"`

	Topics     map[string]TopicPosition `json:"topics,omitempty"`
	Files      []FilePosition           `json:"files,omitempty"`
	Tombstones []TombstoneFile          `json:"tombstones,omitempty"` // from old to new

	// Committers are those who committed last, from old to new. Forgotten is the
	// sequence number of the last one to have been dropped from the list.
	Committers []commitMark `json:"committers,omitempty"`
	Forgotten  int64        `json:"forgotten,omitempty"`
}

// A TopicPosition is the next offset to read in each partition of a topic.
type TopicPosition struct {
	ID      string          `json:"id,omitempty"`
	Offsets map[int32]int64 `json:"offsets"`
}

// Equal reports whether p and q are the same place in the same topic.
func (p TopicPosition) Equal(q TopicPosition) bool {
	return p.ID == q.ID && maps.Equal(p.Offsets, q.Offsets)
}

// A FilePosition is how much of a file an append-only table holds.
type FilePosition struct {
	Fingerprint string `json:"fingerprint"`
	Lines       int64  `json:"lines"`
	Finished    bool   `json:"finished,omitempty"`
}

// A TombstoneFile holds the keys and versions of deletes. Of two for one key,
// the later counts.
type TombstoneFile struct {
	Name string `json:"name"`
	Rows int64  `json:"rows"`
	Size int64  `json:"size"`
	// The times of its first and last commit, in seconds since 1970.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
}

// Lapse returns when a file's tombstones may be forgotten.
func (s Settings) Lapse(t TombstoneFile) time.Time {
	return time.Unix(t.Newest, 0).Add(s.TombstoneLife)
}

// LiveTombstones returns the files that have not lapsed.
func (s Settings) LiveTombstones(files []TombstoneFile) []TombstoneFile {
	now := time.Now()
	return slices.DeleteFunc(slices.Clone(files), func(t TombstoneFile) bool { return s.Lapse(t).Before(now) })
}

// TombstoneFile describes a tombstone file for reading.
func (v *View) TombstoneFile(t TombstoneFile) *mor.File {
	return &mor.File{Format: iceberg.ParquetFile, Path: v.privatePath(t.Name), Rows: t.Rows, Size: t.Size}
}

type commitMark struct {
	ID       string `json:"id"`
	Commit   int64  `json:"commit"`
	Sequence int64  `json:"sequence"`
}

// Counts say what became of a commit's records. Each record is one of inserted,
// updated, deleted or superseded.
type Counts struct {
	Input      int64 `json:"input"`
	Inserted   int64 `json:"inserted"`
	Updated    int64 `json:"updated"`
	Deleted    int64 `json:"deleted"`
	Superseded int64 `json:"superseded"`
	// Removed counts the rows that left with no record of their own: duplicates
	// from other engines, and rows that a filter took.
	Removed int64 `json:"removed"`
}

func (c *Counts) fields() map[string]*int64 {
	return map[string]*int64{
		"nilas.input": &c.Input, "nilas.inserted": &c.Inserted, "nilas.updated": &c.Updated,
		"nilas.deleted": &c.Deleted, "nilas.superseded": &c.Superseded, "nilas.removed": &c.Removed,
	}
}

// Add adds d to c.
func (c *Counts) Add(d Counts) {
	more := d.fields()
	for name, n := range c.fields() {
		*n += *more[name]
	}
}

// CountsOf returns the counts that a snapshot recorded, and what made it. The
// reason is empty if that was another engine.
func CountsOf(s *table.Snapshot) (c Counts, reason string) {
	for name, n := range c.fields() {
		*n = summaryOf(s).GetInt64(name, 0)
	}
	return c, summaryOf(s)[reasonKey]
}

func isOurs(s *table.Snapshot) bool { return summaryOf(s)[stateKey] != "" }

// ErrStateLost reports that the snapshot's state cannot be known.
var ErrStateLost = errors.New("it was rolled back to a snapshot whose nilas ancestors have expired, so the positions that match its rows are unknown; " +
	"nilas offsets shows the last known ones, and with --set or --to chooses where to go on")

// State returns the state of the nearest snapshot that nilas wrote. The caller
// may change it. With ErrStateLost it returns the newest state there has been.
func (v *View) State() (state State, err error) {
	text, oldest := v.properties[stateKey], v.Snapshot
	for s := range v.Ancestors() {
		if oldest = s; isOurs(s) {
			text = summaryOf(s)[stateKey]
			break
		}
	}
	if text == "" {
		return state, nil
	}
	if err := json.Unmarshal([]byte(text), &state); err != nil {
		return state, v.Table.blame(fmt.Errorf("its state is damaged: %w", err))
	}
	if oldest == nil || !isOurs(oldest) && state.Sequence >= oldest.SequenceNumber {
		return state, v.Table.blame(ErrStateLost)
	}
	return state, nil
}

// remembered is how many committers a state lists, and how many files.
const (
	rememberedCommitters = 16
	rememberedFiles      = 256
)

func (s *State) mark(m commitMark) {
	s.Sequence = m.Sequence
	s.Committers = append(slices.DeleteFunc(s.Committers, func(old commitMark) bool { return old.ID == m.ID }), m)
	if len(s.Committers) > rememberedCommitters {
		s.Forgotten, s.Committers = s.Committers[0].Sequence, s.Committers[1:]
	}
}

// File returns the position in the file with that fingerprint.
func (s *State) File(fingerprint string) FilePosition {
	for _, p := range s.Files {
		if p.Fingerprint == fingerprint {
			return p
		}
	}
	return FilePosition{Fingerprint: fingerprint}
}

// SetFile records a position in a file.
func (s *State) SetFile(p FilePosition) {
	s.Files = append(slices.DeleteFunc(s.Files, func(old FilePosition) bool { return old.Fingerprint == p.Fingerprint }), p)
	s.Files = s.Files[max(0, len(s.Files)-rememberedFiles):]
}

// SetTopic records a position in a topic.
func (s *State) SetTopic(topic string, p TopicPosition) {
	if s.Topics == nil {
		s.Topics = map[string]TopicPosition{}
	}
	s.Topics[topic] = p
}
