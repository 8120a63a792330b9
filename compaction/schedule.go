package compaction

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/snapshot"
)

// Schedule maintains the table until ctx ends, beside a writer that shares its
// handle: a compaction each period, and sooner when one is urgent, and a
// clean-up six times in a grace period. It logs failures and tries again later.
func (w *Worker) Schedule(ctx context.Context, period time.Duration, log *slog.Logger) {
	compacted, cleaned, seen := time.Now(), time.Time{}, int64(0)
	for rest := time.Second; parallel.Sleep(ctx, rest) == nil; {
		head, began := w.table.Head(), time.Now()
		if rest = time.Second; head == nil || !head.Settings.Managed {
			continue
		}
		var err error
		due := time.Since(compacted) >= period
		if !due && head.ID() != seen {
			var groups []Group
			groups, err = w.Plan(ctx, head, false)
			due, seen = slices.ContainsFunc(groups, func(g Group) bool { return g.Urgent }), head.ID()
			rest = max(rest, 50*time.Since(began)) // looking must stay cheap, however many files there are
		}
		if due {
			var report Report
			if report, err = w.Compact(ctx, false); report.Commits > 0 {
				log.Info("compacted", "files_in", report.FilesIn, "files_out", report.FilesOut, "bytes_out", report.BytesOut, "took", time.Since(began).Round(time.Millisecond))
			}
			compacted = time.Now()
		}
		if err == nil && due && time.Since(cleaned) >= head.Settings.Grace/6 {
			var done snapshot.Cleaned
			if done, err = w.Clean(ctx, snapshot.CleanOptions{}); done.Files > 0 {
				log.Info("cleaned up", "files", done.Files, "bytes", done.Bytes)
			}
			cleaned = time.Now()
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrPaused) {
			log.Warn("maintenance failed, and will be tried again", "error", err)
			rest = min(period, time.Minute)
		}
	}
}
