package snapshot

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/mor"
)

// Clean-up deletes a file in two steps, a grace period apart.
//
//  1. A commit records the files that no snapshot reaches, and a cut-off: a
//     grace period ago. From then on no commit may add a file made before the
//     cut-off, so a stalled writer's files can go without its ever naming them.
//  2. A later run deletes those that still no snapshot reaches. The wait lets a
//     scan outlive its snapshot.
//
// It takes only files whose names say that nilas made them for this table,
// other engines' files that it has seen in the table, and old metadata files
// that bear the table's UUID. Anything else may be another engine's work in
// progress, or another table's.
const (
	cutoffProperty = "nilas.clean.cutoff"
	ledgerProperty = "nilas.clean.ledger"
)

func (v *View) cutoff() time.Time { return time.UnixMilli(v.properties.GetInt64(cutoffProperty, 0)) }

// TooOld reports whether a file that no commit has added yet must be written again.
func (v *View) TooOld(f *mor.File) bool {
	made, ours := v.madeAt(f.Path)
	return ours && made.Before(v.cutoff())
}

// CleanOptions adjust one clean-up.
type CleanOptions struct {
	// Purge drops the history that nilas keeps by itself and deletes at once,
	// which fails any scan of an older snapshot.
	Purge bool
}

// Cleaned says what a clean-up did.
type Cleaned struct {
	Files, Bytes int64 // deleted
	Waiting      int64 // files recorded and not yet due
}

// Clean trims history and deletes the files that are due.
func (c *Committer) Clean(ctx context.Context, options CleanOptions) (done Cleaned, err error) {
	if head := c.table.Head(); !head.Settings.CollectGarbage || !head.Settings.Managed {
		if options.Purge {
			return done, c.table.blame(errors.New("nothing was deleted: gc.enabled is false, or nilas has not taken it over"))
		}
		return done, nil
	}
	trimmed, err := c.Commit(ctx, func(context.Context, *View) (*Change, error) {
		return &Change{MetadataOnly: true, ExpireAll: options.Purge}, nil
	})
	if err != nil {
		return done, err
	}
	grace, rounds := trimmed.Head.Settings.Grace, 1
	if options.Purge {
		grace, rounds = 0, 2
	}
	for range rounds {
		s, err := c.survey(ctx, grace)
		if err == nil {
			err = s.delete(ctx, &done)
		}
		if err == nil {
			err = c.record(ctx, s, options.Purge)
		}
		if err != nil {
			return done, err
		}
		done.Waiting = int64(len(s.next.unreached))
	}
	return done, nil
}

// A survey is the table's folder, sorted by what to do with each file.
type survey struct {
	view          *View
	now, cutoff   time.Time
	due, metadata []storage.Entry
	next          ledger
	unpinned      []*mor.File
	worthACommit  bool
}

func (c *Committer) survey(ctx context.Context, grace time.Duration) (*survey, error) {
	// Listing first means that whatever is committed meanwhile counts as reached.
	head, now := c.table.Head(), time.Now()
	var listing []storage.Entry
	for entry, err := range c.table.Store().List(ctx, head.Location()) {
		if err != nil {
			return nil, err
		}
		listing = append(listing, entry)
	}
	view, err := c.table.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if err := view.Writable(); err != nil {
		return nil, err
	}
	reached, err := view.Reach(ctx)
	if err != nil {
		return nil, err
	}
	old, err := view.readLedger(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{view: view, now: now, cutoff: now.Add(-grace), next: newLedger()}
	pins, err := c.table.pinView(view).FileSet(ctx, nil)
	if err != nil {
		return nil, err
	}
	pinned := map[string]bool{}
	for _, f := range pins.Data() {
		if _, named := reached[path.Base(f.Path)]; !named {
			s.unpinned, pinned[path.Base(f.Path)] = append(s.unpinned, f), true
		}
	}

	fresh := 0
	for _, entry := range listing {
		relative, name := strings.TrimPrefix(entry.Location, head.Location()+"/"), path.Base(entry.Location)
		made, ours := view.madeAt(name)
		_, inUse := reached[name]
		adopted := old.adopted[relative]
		since, recorded := old.unreached[relative]
		switch {
		case strings.HasSuffix(name, ".metadata.json"):
			if n := metadataNumber(name); !inUse && view.Settings.DropsMetadata && n >= 0 && n < metadataNumber(view.location) {
				s.metadata = append(s.metadata, entry)
			}
		case inUse:
			s.worthACommit = s.worthACommit || recorded // it was committed just in time; its record must go
			if !ours && reached.has(head.Location(), relative) {
				s.next.adopted[relative], s.worthACommit = true, s.worthACommit || !adopted
			}
		case name == path.Base(view.ledgerFile().Path):
		case recorded && !pinned[name] && !time.UnixMilli(since).After(s.cutoff):
			s.due = append(s.due, entry)
		case recorded:
			s.next.unreached[relative] = since
		case adopted || ours && made.Before(s.cutoff):
			// Each commit leaves a list behind, so lists alone must not call for one.
			s.next.unreached[relative], fresh = now.UnixMilli(), fresh+1
			s.worthACommit = s.worthACommit || path.Ext(name) != ".avro" || fresh > 64
		}
	}
	s.worthACommit = s.worthACommit || len(s.unpinned) > 0
	return s, nil
}

func (s *survey) delete(ctx context.Context, done *Cleaned) error {
	store, all := s.view.Source.Store, slices.Concat(s.due, s.metadata)
	var files, bytes atomic.Int64
	err := parallel.Do(ctx, parallel.Requests, len(all), func(ctx context.Context, i int) error {
		if i >= len(s.due) && !s.view.wroteMetadata(ctx, all[i]) {
			return nil
		}
		err := store.Remove(ctx, all[i].Location)
		if err == nil {
			files.Add(1)
			bytes.Add(all[i].Size)
		}
		return err
	})
	done.Files, done.Bytes = done.Files+files.Load(), done.Bytes+bytes.Load()
	return err
}

// wroteMetadata reports whether a metadata file is certainly this table's.
func (v *View) wroteMetadata(ctx context.Context, file storage.Entry) bool {
	if in, err := v.Source.Store.Open(ctx, file.Location); err == nil {
		defer in.Close()
		start := make([]byte, min(file.Size, 256)) // most writers put the UUID first
		if in.ReadAt(ctx, start, 0) == nil && strings.Contains(string(start), `"`+v.meta.TableUUID().String()+`"`) {
			return true
		}
	}
	meta, err := readMetadata(ctx, v.Source.Store, file.Location)
	return err == nil && meta.TableUUID() == v.meta.TableUUID()
}

// record commits the new ledger and the cut-off. It takes a snapshot to do so,
// since only a snapshot makes a writer that has not seen the cut-off lose its race.
func (c *Committer) record(ctx context.Context, s *survey, purge bool) error {
	if !s.worthACommit && (!purge || len(s.next.unreached) == 0) || s.view.Snapshot == nil {
		return nil
	}
	previous := s.view.properties[ledgerProperty]
	result, err := c.Commit(ctx, func(ctx context.Context, head *View) (*Change, error) {
		state, err := head.State()
		if err != nil || head.properties[ledgerProperty] != previous || state.Paused { // another worker has been quicker
			return nil, err
		}
		location, cutoff := head.NewPath(PrivateFile), max(s.cutoff.UnixMilli(), head.cutoff().UnixMilli())
		change := &Change{
			Reason: "clean-up", State: state, Rewrite: true, Unpinned: s.unpinned, ExpireAll: purge,
			Properties: map[string]string{cutoffProperty: strconv.FormatInt(cutoff, 10)},
		}
		change.Properties[ledgerProperty], err = s.next.write(ctx, &change.Stage, location)
		return change, err
	})
	if err == nil && result.Exact && previous != "" {
		err = c.table.Store().Remove(ctx, s.view.ledgerFile().Path)
	}
	return err
}
