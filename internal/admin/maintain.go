package admin

import (
	"context"
	"errors"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// A Maintenance says what one round of upkeep did.
type Maintenance struct {
	Table string
	// DuplicatesRemoved counts the losers among rows that other engines added.
	DuplicatesRemoved int64
	compaction.Report
	FilesDeleted, BytesDeleted, FilesWaiting int64
}

// Maintain resolves what other engines have added, compacts, and cleans up.
func Maintain(ctx context.Context, t *snapshot.Table, worker *compaction.Worker, full bool, clean snapshot.CleanOptions) (m Maintenance, err error) {
	m.Table = t.Name
	head, err := t.Refresh(ctx)
	if err != nil {
		return m, err
	}
	state, err := head.State()
	if err == nil && head.Settings.Managed && !head.Settings.Append && !state.Paused && state.Checked < head.Sequence() {
		m.DuplicatesRemoved, err = reconcile(ctx, t)
	}
	if err == nil {
		m.Report, err = worker.Compact(ctx, full)
	}
	if err != nil {
		return m, err
	}
	cleaned, err := worker.Clean(ctx, clean)
	m.FilesDeleted, m.BytesDeleted, m.FilesWaiting = cleaned.Files, cleaned.Bytes, cleaned.Waiting
	return m, err
}

func reconcile(ctx context.Context, t *snapshot.Table) (int64, error) {
	w, err := writer.New(ctx, t, writer.Definition{}, 0)
	if err != nil {
		return 0, err
	}
	result, err := w.Commit()
	return result.Removed, errors.Join(err, w.Close())
}
