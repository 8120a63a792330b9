package compaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	// A step commits once it has rewritten half a target file's worth, or this many groups.
	stepGroups = 512
	// A large rewrite keeps the cores busy by itself. Small ones run side by side,
	// up to this many live bytes of input in all.
	sharedBytes = 8 << 20

	// DefaultPeriod is how often a table is compacted when nothing is urgent.
	DefaultPeriod = 5 * time.Minute
)

// A Worker compacts and cleans one table. It belongs to one goroutine.
type Worker struct {
	table     *snapshot.Table
	committer *snapshot.Committer
	files     snapshot.FileSet
}

// NewWorker returns a worker for a table.
func NewWorker(table *snapshot.Table) *Worker {
	return &Worker{table: table, committer: table.Committer()}
}

// A Report says what a compaction did.
type Report struct {
	FilesIn, FilesOut int
	BytesIn, BytesOut int64
	Commits           int
	// Abandoned counts the groups that someone else changed first.
	Abandoned int
}

// ErrPaused reports a table that nilas has been told to leave alone.
var ErrPaused = errors.New("it is paused; nilas resume carries on")

// Plan returns what Compact would do at a view.
func (w *Worker) Plan(ctx context.Context, view *snapshot.View, full bool) ([]Group, error) {
	state, err := view.State()
	if err = cmp.Or(view.Writable(), err); err != nil {
		return nil, err
	}
	if state.Paused {
		return nil, fmt.Errorf("table %s: %w", w.table.Name, ErrPaused)
	}
	if _, err := w.files.Advance(ctx, view); err != nil {
		return nil, err
	}
	settings := view.Settings
	policy := Policy{TargetBytes: settings.TargetFileSize, DeadShare: settings.DeadShare, Full: full, Checked: math.MaxInt64, Spec: view.Spec}
	if settings.Managed && !settings.Append {
		policy.Checked = state.Checked
	}
	if settings.TimeToLive > 0 {
		policy.ExpireBefore = time.Now().Add(-settings.TimeToLive)
	}
	return Plan(&w.files, policy), nil
}

// Compact plans once, and carries the plan out in steps that each commit.
func (w *Worker) Compact(ctx context.Context, full bool) (report Report, err error) {
	head, err := w.table.Refresh(ctx)
	if err != nil {
		return report, err
	}
	groups, err := w.Plan(ctx, head, full)
	// With no groups there may still be tombstones or delete files to let go.
	for more := err == nil && head.Snapshot != nil; more; more = err == nil && len(groups) > 0 {
		n, bytes := 0, int64(0)
		for ; n < len(groups) && n < stepGroups && bytes <= head.Settings.TargetFileSize/2 && groups[n].Expired == groups[0].Expired; n++ {
			bytes += groups[n].LiveBytes
		}
		err, groups = w.step(ctx, groups[:n], &report), groups[n:]
	}
	return report, err
}

func (w *Worker) step(ctx context.Context, planned []Group, report *Report) error {
	head, err := w.table.Refresh(ctx)
	if err != nil {
		return err
	}
	if _, err := w.files.Advance(ctx, head); err != nil {
		return err
	}
	groups := slices.DeleteFunc(slices.Clone(planned), func(g Group) bool {
		for i, f := range g.Files { // an earlier step may have given it row IDs
			if g.Files[i] = w.files.Find(f.Path); g.Files[i] == nil {
				return true
			}
		}
		return false
	})
	s := &step{files: &w.files, deletes: head.Source.Deletes(), stale: map[string]bool{}}
	room := semaphore.NewWeighted(sharedBytes)
	if s.groups, err = parallel.Map(ctx, 2*parallel.Cores(), groups, func(ctx context.Context, g Group) (*rewritten, error) {
		share := min(g.LiveBytes, sharedBytes)
		if err := room.Acquire(ctx, share); err != nil {
			return nil, err
		}
		defer room.Release(share)
		return rewrite(ctx, s.files, s.deletes, g)
	}); err != nil {
		return err
	}
	// A rehearsal reads what has come meanwhile, so that nobody waits for that.
	if head, err = w.table.Refresh(ctx); err != nil {
		return err
	}
	change, err := s.rebase(ctx, head)
	if err == nil && change != nil {
		_, err = w.committer.Commit(ctx, func(ctx context.Context, head *snapshot.View) (_ *snapshot.Change, err error) {
			change, err = s.rebase(ctx, head)
			return change, err
		})
	}
	if err != nil {
		return err
	}
	if change == nil {
		s.groups = nil
	} else {
		report.Commits++
	}
	report.add(len(planned), s.groups)
	return nil
}

func (r *Report) add(planned int, landed []*rewritten) {
	size := func(files []*mor.File) (bytes int64) {
		for _, f := range files {
			bytes += f.Size
		}
		return bytes
	}
	r.Abandoned += planned - len(landed)
	for _, g := range landed {
		r.FilesIn, r.FilesOut = r.FilesIn+len(g.Files), r.FilesOut+len(g.outputs)
		r.BytesIn, r.BytesOut = r.BytesIn+size(g.Files), r.BytesOut+size(g.outputs)
	}
}

// Clean trims the table's history and deletes the files that are due.
func (w *Worker) Clean(ctx context.Context, options snapshot.CleanOptions) (snapshot.Cleaned, error) {
	return w.committer.Clean(ctx, options)
}
