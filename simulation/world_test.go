package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/pipeline"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	tableName = "test.rows"
	// grace is how long clean-up spares a file. A stall lasts up to two and a half times that.
	grace = 10 * time.Second
)

// A world is one table, and all that works on it.
type world struct {
	t        *testing.T
	seed     uint64
	began    time.Time
	pipeline pipeline.Config
	keys     int
	storm    time.Duration // how long things go wrong

	catalog *snapshot.Catalog
	disk    *disk
	topic   *topic
	judge   *judge
	// faulty says what becomes of a call.
	faulty func(verb string, dice uint64) fate

	background sync.WaitGroup
	boots      atomic.Int64

	mu        sync.Mutex
	processes []*process
	log       []string
	counts    map[string]int
}

func calm(string, uint64) fate { return works }

// newWorld returns a world whose kind of table follows the seed. Nothing goes wrong in it yet.
func newWorld(t *testing.T, seed uint64) *world {
	folder := t.TempDir()
	w := &world{t: t, seed: seed, began: time.Now(), counts: map[string]int{}, faulty: calm}
	w.disk, w.topic = newDisk(folder), new(topic)
	r := w.random("table")
	w.keys = []int{6, 30, 120}[r.IntN(3)]
	w.pipeline = pipeline.Config{DeleteColumn: model.DeleteColumn, DeleteValue: "d", Log: slog.New(slog.DiscardHandler), Memory: []int64{1 << 30, 1 << 10, 8 << 10}[r.IntN(3)]}
	d := &w.pipeline.Definition
	d.Key, d.OrderBy = [][]string{{"id"}, {"name", "id"}}[r.IntN(2)], []string{"v", "v", "v", ""}[r.IntN(4)]
	d.FormatVersion, d.PartitionBy = []int{3, 3, 2}[r.IntN(3)], []string{"", "", "shard"}[r.IntN(3)]
	w.note("%+v, %d keys, %d bytes", *d, w.keys, w.pipeline.Memory)

	w.catalog = Must(snapshot.OpenCatalog(t.Context(), snapshot.Config{
		Warehouse: folder, Catalog: "sqlite:" + filepath.Join(t.TempDir(), "catalog.db"), Intercept: w.interceptor(),
	}))
	w.judge = newJudge(w)
	t.Cleanup(func() {
		if Check(t, w.catalog.Close()); t.Failed() || *oneSeed >= 0 {
			t.Log("\n" + w.history())
		}
	})
	return w
}

// hurry shortens the table's retention to suit a short history.
func (w *world) hurry() {
	Check(w.t, admin.SetProperties(w.t.Context(), w.table(), map[string]string{
		"nilas.clean.grace": grace.String(), "nilas.history.window": "1s", "nilas.history.hourly-tags": "0", "nilas.history.daily-tags": "0",
	}))
}

// random returns the seed's own sequence for a purpose.
func (w *world) random(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(w.seed, w.roll(purpose)))
}

// table returns a handle that knows nothing, as a new process's does.
func (w *world) table() *snapshot.Table { return Must(w.catalog.Table(tableName)) }

func (w *world) note(format string, arguments ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, arguments...))
}

// history returns the log, with no sign of how many calls an instant had or of their order.
func (w *world) history() string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(w.log))), "\n")
}

func (w *world) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

func (w *world) fail(format string, arguments ...any) {
	w.note("FAILED: "+format, arguments...)
	w.t.Errorf(format, arguments...)
}

// A process is one life of a program. Once it has crashed, none of its calls has any effect.
type process struct {
	name  string
	ctx   context.Context
	crash context.CancelCauseFunc
	began time.Time
	boot  int64
	// batch is what the process is trying to commit, if it is a batch job.
	batch *batch
}

type processKey struct{}

func (w *world) spawn(name string) *process {
	p := &process{name: name, began: time.Now(), boot: w.boots.Load()}
	p.ctx, p.crash = context.WithCancelCause(context.WithValue(w.t.Context(), processKey{}, p))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.processes = append(w.processes, p)
	return p
}

func (p *process) sleep(d time.Duration) { _ = parallel.Sleep(p.ctx, d) }

func (w *world) crashAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.processes {
		p.crash(errCrashed)
	}
	w.processes = nil
}

// losePower ends every process, and takes what they had not synced.
func (w *world) losePower() {
	w.note("the power fails")
	w.count("power cuts")
	w.boots.Add(1)
	w.crashAll()
	Check(w.t, w.disk.losePower())
}
