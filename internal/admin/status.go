// Package admin answers questions about a table and carries out orders on it:
// all that the command line does besides moving rows.
package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A Status sums a table up.
type Status struct {
	Table         string
	Rows          int64
	DeadRows      int64
	Key           []string
	OrderBy       *string
	PartitionBy   *string
	FormatVersion int
	Columns       []string
	SnapshotID    *int64
	CommittedAt   *time.Time
	Paused        bool

	DataFiles   int
	DeleteFiles int
	// Bytes are those of the current snapshot's data and deletes. HistoryBytes
	// are those of all else that the kept snapshots need.
	Bytes        int64
	HistoryBytes int64
	Snapshots    int
	Tombstones   int64

	MetadataLocation string
}

func unlessZero[T comparable](x T) *T {
	var zero T
	if x == zero {
		return nil
	}
	return &x
}

// StatusOf reads a table's metadata, and its deletes unless they are all vectors.
func StatusOf(ctx context.Context, view *snapshot.View) (s Status, err error) {
	s = Status{
		Table: view.Table.Name, Key: view.Settings.Key, OrderBy: unlessZero(view.Settings.OrderBy), PartitionBy: unlessZero(view.Spec.String()),
		FormatVersion: view.FormatVersion(), SnapshotID: unlessZero(view.ID()), Snapshots: len(view.History()), MetadataLocation: view.MetadataLocation(),
	}
	for _, f := range view.Schema.Children {
		s.Columns = append(s.Columns, f.Name+" "+f.TypeName())
	}
	if view.Snapshot != nil {
		s.CommittedAt = new(time.UnixMilli(view.Snapshot.TimestampMs))
	}
	state, err := view.State()
	if err != nil && !errors.Is(err, snapshot.ErrStateLost) {
		return s, err
	}
	s.Paused = state.Paused
	for _, t := range state.Tombstones {
		s.Tombstones += t.Rows
	}
	files, err := view.FileSet(ctx, nil)
	if err != nil {
		return s, err
	}
	data, deletes := files.Data(), files.Deletes()
	s.DataFiles, s.DeleteFiles = len(data), len(deletes)
	for _, f := range slices.Concat(data, deletes) {
		s.Bytes += f.Bytes()
	}
	if s.Rows, s.DeadRows, err = countRows(ctx, files, data); err != nil {
		return s, err
	}
	reached, err := view.Reach(ctx)
	s.HistoryBytes = max(reached.Bytes()-s.Bytes, 0)
	return s, err
}

func countRows(ctx context.Context, files *snapshot.FileSet, data []*mor.File) (live, dead int64, err error) {
	var unknown []*mor.File
	for _, f := range data {
		live += f.Rows
		if deletes := files.DeletesFor(f); len(deletes) == 1 && deletes[0].IsVector() {
			dead += deletes[0].Rows
		} else if len(deletes) > 0 {
			unknown = append(unknown, f)
		}
	}
	masks, err := files.Dead(ctx, files.View.Source.Deletes(), unknown)
	for _, mask := range masks {
		dead += int64(mask.Count())
	}
	return live - dead, dead, err
}

// A SnapshotInfo describes one kept snapshot.
type SnapshotInfo struct {
	SnapshotID  int64
	ParentID    *int64
	CommittedAt time.Time
	Operation   string
	// Reason is null for another engine's snapshot.
	Reason *string
	snapshot.Counts
	Refs string
}

// Snapshots lists a table's kept snapshots, from old to new.
func Snapshots(view *snapshot.View) (infos []SnapshotInfo) {
	refs := maps.Collect(view.Metadata().Refs())
	names := slices.Sorted(maps.Keys(refs))
	for _, s := range view.History() {
		counts, reason := snapshot.CountsOf(s)
		info := SnapshotInfo{SnapshotID: s.SnapshotID, ParentID: s.ParentSnapshotID, CommittedAt: time.UnixMilli(s.TimestampMs), Reason: unlessZero(reason), Counts: counts}
		if s.Summary != nil {
			info.Operation = string(s.Summary.Operation)
		}
		info.Refs = strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return refs[name].SnapshotID != s.SnapshotID }), ",")
		infos = append(infos, info)
	}
	return infos
}
