package e2e

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/admin"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/writer"
)

var long = flag.Bool("long", false, "run the long forms of the tests")

// A sample is a table's and a process's size at the end of a day.
type sample struct {
	commitTime                    time.Duration
	metadata, files, stored, heap int64
	live                          int64
}

// realTime escapes the fast clock.
func realTime() time.Duration {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now)
	return time.Duration(now.Nano())
}

// TestEverythingLevelsOff updates a table's worth of rows each day, uniformly,
// with the default scheduler and retention. -long makes 20,000 commits of it.
func TestEverythingLevelsOff(t *testing.T) {
	const days = 10
	rows, commitsADay := int64(20_000), int64(48)
	if *long {
		rows, commitsADay = 1_000_000, 2000
	}
	synctest.Test(t, func(t *testing.T) {
		type row struct {
			ID, V   int64
			Payload string
		}
		l := NewLake(t, "v", "id")
		table, random, version := l.Table(), rand.New(rand.NewPCG(1, 1)), int64(0)
		w := Must(writer.New(t.Context(), table, l.Pipeline.Definition, 0))
		defer func() { Check(t, w.Close()) }()
		upsert := func(id int64) {
			version++
			Check(t, writer.Upsert(w, row{id, version, strconv.FormatUint(random.Uint64(), 36) + strconv.FormatUint(random.Uint64(), 36)}))
		}
		for id := range rows {
			upsert(id)
		}
		Must(w.Commit())
		ctx, stop := context.WithCancel(t.Context())
		var maintaining sync.WaitGroup
		defer maintaining.Wait()
		defer stop()
		maintaining.Go(func() {
			compaction.NewWorker(table).Schedule(ctx, max(compaction.DefaultPeriod, 24*time.Hour/time.Duration(commitsADay)), slog.New(failOnWarning{t}))
		})

		var samples []sample
		var worstDead, worstStored float64
		var ingested, rewritten int64
		seen := map[int64]bool{}
		for day := range days {
			var s sample
			for c := range commitsADay {
				began := realTime()
				for range rows / commitsADay {
					upsert(random.Int64N(rows))
				}
				ingested += Must(w.Commit()).Input
				s.commitTime += (realTime() - began) / time.Duration(commitsADay)
				summary := table.Head().Snapshot.Summary.Properties
				worstDead = max(worstDead, float64(summary.GetInt64("total-position-deletes", 0))/float64(summary.GetInt64("total-records", 0)))
				time.Sleep(24 * time.Hour / time.Duration(commitsADay))
				for snapshot := range table.Head().Ancestors() {
					if seen[snapshot.SnapshotID] {
						break
					}
					if seen[snapshot.SnapshotID] = true; snapshot.Summary.Operation == "replace" {
						rewritten += snapshot.Summary.Properties.GetInt64("added-records", 0)
					}
				}
				if c%(commitsADay/12) == 0 {
					status := Must(admin.StatusOf(t.Context(), table.Head()))
					paths, stored := filesIn(l)
					s.live = status.Bytes * status.Rows / (status.Rows + status.DeadRows)
					s.files, s.stored = max(s.files, int64(len(paths))), max(s.stored, stored)
					s.metadata = max(s.metadata, int64(len(Must(table.Store().Get(t.Context(), status.MetadataLocation)))))
					worstStored = max(worstStored, float64(stored)/float64(s.live))
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // which empties the pools
			runtime.ReadMemStats(&memory)
			s.heap = int64(memory.HeapAlloc)
			samples = append(samples, s)
			t.Logf("day %2d: commit %s, metadata %d KB, %d files, %.1f MB stored for %.1f MB live, heap %d MB",
				day+1, s.commitTime.Round(10*time.Microsecond), s.metadata>>10, s.files, float64(s.stored)/1e6, float64(s.live)/1e6, s.heap>>20)
		}
		t.Logf("at worst %.1f%% dead rows and %.1f times the live bytes; %.1f rows rewritten for each update", 100*worstDead, worstStored, float64(rewritten)/float64(ingested))

		// Daily tags stop piling up on the fifth day.
		middle, last := samples[6], samples[days-1]
		for name, size := range map[string][2]int64{"metadata": {middle.metadata, last.metadata}, "files": {middle.files, last.files}, "bytes": {middle.stored, last.stored}} {
			if size[1] > size[0]*5/4 {
				t.Errorf("%s grew from %d to %d", name, size[0], size[1])
			}
		}
		if worstDead >= 0.25 || l.Status().Rows != rows {
			t.Errorf("%.1f%% of rows were dead, and %d are live", 100*worstDead, l.Status().Rows)
		}
		// A small table is mostly metadata, and shares its heap with other tests.
		if *long && (worstStored > 12 || last.heap > middle.heap*5/4) {
			t.Errorf("it stored %.1f times the live bytes, and the heap went from %d to %d", worstStored, middle.heap, last.heap)
		}
	})
}

type failOnWarning struct{ t *testing.T }

func (h failOnWarning) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}
func (h failOnWarning) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h failOnWarning) WithGroup(string) slog.Handler      { return h }

func (h failOnWarning) Handle(_ context.Context, record slog.Record) error {
	h.t.Error(record)
	return nil
}
