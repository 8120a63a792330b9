// Package pipeline is the main job: it moves records from a source, through the
// decoder, into a writer, and cuts them into commits. Files and Kafka differ
// only in the source and in what happens after a failure.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// Config describes one pipeline.
type Config struct {
	Table *snapshot.Table
	writer.Definition
	// Types are declared for new fields, by path.
	Types                     map[string]*types.Field
	DeleteColumn, DeleteValue string
	NoLineage                 bool

	// A commit ends after so many records, or so long, if these are not 0.
	CommitRows     int
	CommitInterval time.Duration

	// Memory is as in writer.Options.
	Memory int64

	// Stop, once closed, ends a stream after committing what is in hand.
	Stop <-chan struct{}
	Log  *slog.Logger
	// Landed, if set, is told of each commit, on another goroutine.
	Landed func(writer.Result)
}

// fingerprint is a hash of all that decides what becomes of a record.
func (c *Config) fingerprint(d writer.Definition) string {
	text := fmt.Sprintf("%q %q %q %q", d.Key, d.OrderBy, c.DeleteColumn, c.DeleteValue)
	return fmt.Sprintf("%016x", xxh3.HashString(text))
}

// A Summary is the sum of a run's commits.
type Summary struct {
	snapshot.Counts
	Commits    int
	SnapshotID int64
}

func (s *Summary) add(r writer.Result) {
	if s.SnapshotID = r.SnapshotID; r.Committed {
		s.Commits++
		s.Add(r.Counts)
	}
}

// Load describes a run over files.
type Load struct {
	Names []string // "-" is Stdin
	Stdin io.Reader
	// Again loads files that an append-only table has already.
	Again bool
	// ReplaceWhere and AsOf make the run a correction.
	ReplaceWhere, AsOf string
}

// Files loads files, in one commit unless the config asks for more.
func Files(ctx context.Context, config Config, load Load) (summary Summary, err error) {
	files, err := source.OpenFiles(load.Names, load.Stdin)
	if err != nil {
		return summary, err
	}
	defer files.Close()
	r, err := newRun(ctx, &config, &summary)
	if err != nil {
		return summary, err
	}
	defer r.close()
	if load.ReplaceWhere != "" {
		if err := r.writer.ReplaceWhere(load.ReplaceWhere, load.AsOf); err != nil {
			return summary, err
		}
	}
	if r.writer.Definition().Append {
		started := map[string]bool{}
		files.Resume = func(name, fingerprint string) snapshot.FilePosition {
			at := r.started.File(fingerprint)
			switch {
			case load.Again:
				at = snapshot.FilePosition{Fingerprint: fingerprint}
			case at.Finished || started[fingerprint]:
				at.Finished = true
				config.Log.Warn("skipping a file that the table has already; --again loads it once more", "file", name)
			case at.Lines > 0:
				config.Log.Info("resuming a file", "file", name, "after_line", at.Lines)
			}
			started[fingerprint] = true
			return at
		}
	}
	err = r.consume(files)
	r.close()
	return summary, err
}

// errFenced reports that the table is no longer where a run thinks it is.
var errFenced = errors.New("its position has been moved by another writer, a rollback or an order")

// fence returns the check that lets a commit land only if the table is at from
// in all that the commit has consumed.
func (r *run) fence(from, moved source.Position) writer.Fence {
	return func(state *snapshot.State) error {
		for _, fingerprint := range slices.Sorted(maps.Keys(moved.Files)) {
			if was, ok := from.Files[fingerprint]; state.File(fingerprint) != cmp.Or(was, r.started.File(fingerprint)) && (!ok || state.File(fingerprint).Lines > 0) {
				return errors.New("another run is loading the same file")
			}
			state.SetFile(moved.Files[fingerprint])
		}
		if r.DeleteColumn != "" && (r.topic != "" || state.DeleteWhen == "") {
			state.DeleteWhen = r.DeleteColumn + "=" + r.DeleteValue
		}
		if r.topic == "" {
			return nil
		}
		if err := r.check(state, from, moved); err != nil {
			return err
		}
		var to source.Position
		to.Advance(source.Position{Topic: state.Topics[r.topic]})
		if to.Advance(moved); !to.IsZero() {
			state.SetTopic(r.topic, to.Topic)
		}
		state.Definition = r.definition
		return nil
	}
}

// check reports whether a stream at from may go on in the partitions that have moved.
func (r *run) check(state *snapshot.State, from, moved source.Position) error {
	if state.Definition != r.started.Definition && state.Definition != r.definition && state.Definition != "" && state.Epoch == r.started.Epoch {
		return errors.New("another daemon has begun to write it under other rules, such as --delete-when")
	}
	if state.Epoch != r.started.Epoch {
		return errFenced
	}
	for partition := range moved.Topic.Offsets {
		stored, isStored := state.Topics[r.topic].Offsets[partition]
		if expected, ok := from.Topic.Offsets[partition]; stored != expected || isStored != ok {
			return errFenced
		}
	}
	return nil
}
