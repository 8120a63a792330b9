package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	. "github.com/nilas-io/nilas/internal/testkit"
)

var (
	long    = flag.Bool("long", false, "run 10,000 histories")
	first   = flag.Uint64("first", 0, "the first seed")
	seeds   = flag.Int("seeds", 120, "how many histories to run")
	oneSeed = flag.Int64("seed", -1, "run only this history, and show its log")
)

// recovery is how soon after the storm everyone must have got on: a stall that
// has just begun, a lease on a turn, and a back-off.
const recovery = 3 * time.Minute

// frailty is how apt each kind of call is to go wrong.
var frailty = map[string]float64{"swap": 3, "remove": 1, "list": 1, "write": 0.5, "load": 0.5, "read": 0.5, "create": 0.1}

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny
	m.Run()
}

// simulate runs one history, in a bubble that also fails it if a goroutine is left behind.
func simulate(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed)
		Check(t, w.run("founder", load))
		w.hurry()
		r := w.random("weather")
		oneIn := []float64{8, 20, 60}[r.IntN(3)]
		if w.storm = 3 * grace; r.IntN(16) == 0 {
			w.storm *= 4
		}
		w.faulty = func(verb string, dice uint64) fate {
			if time.Since(w.began) >= w.storm || float64(dice%4096)/4096*oneIn >= frailty[verb] {
				return works
			}
			return fate(1 + dice>>12%uint64(fates-1))
		}
		cast := slices.DeleteFunc(slices.Clone(actors), func(a actor) bool { return a.name != actors[0].name && r.IntN(3) == 0 })
		stop := w.start(cast)
		w.weather()
		w.awaitProgress(cast)
		stop()
		w.background.Wait()
		w.judge.audit()
	})
	return w
}

// An actor is a program that starts again and again, after a rest.
type actor struct {
	name string
	main program
	rest time.Duration
}

// Each history has most of these. Two daemons follow the one topic, so whichever
// stalls comes back as a zombie.
var actors = []actor{
	{"daemon 1", daemon, 3 * time.Second}, {"daemon 2", daemon, 15 * time.Second},
	{"job 1", job, 20 * time.Second}, {"job 2", job, 30 * time.Second},
	{"compactor 1", compact, 20 * time.Second}, {"compactor 2", compact, 40 * time.Second},
	{"cleaner", clean, 20 * time.Second}, {"reader", read, 2 * time.Second},
}

func (w *world) start(cast []actor) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(w.t.Context())
	for _, a := range cast {
		running.Go(func() {
			for parallel.Sleep(ctx, time.Duration(w.roll(a.name, "rest")%uint64(a.rest))) == nil {
				if w.run(a.name, a.main) == nil && time.Since(w.began) > w.storm {
					w.count("done: " + a.name)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		synctest.Wait()
		w.crashAll()
		running.Wait()
	}
}

// weather produces records until the storm has passed, and now and then cuts the power.
func (w *world) weather() {
	for r := w.random("producer"); time.Since(w.began) < w.storm; time.Sleep(time.Duration(r.Int64N(int64(6 * time.Second)))) {
		if w.produce(r, 1+r.IntN(20)); r.IntN(20) == 0 {
			w.losePower()
			w.judge.audit()
		}
	}
}

func (w *world) awaitProgress(cast []actor) {
	waiting := func() (names []string) {
		if !w.judge.caughtUp() {
			names = append(names, "the stream")
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, a := range cast {
			if !strings.HasPrefix(a.name, "daemon") && w.counts["done: "+a.name] == 0 {
				names = append(names, a.name)
			}
		}
		return names
	}
	for len(waiting()) > 0 && !w.t.Failed() {
		if time.Sleep(time.Second); time.Since(w.began) > w.storm+recovery {
			w.fail("long after the last fault, these have not got on: %q", waiting())
		}
	}
}

func TestHistories(t *testing.T) {
	from, count := *first, *seeds
	if *oneSeed >= 0 {
		from, count = uint64(*oneSeed), 1
	} else if *long {
		count = 10_000
	}
	var mu sync.Mutex
	totals := map[string]int{}
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(totals)) {
			t.Logf("%8d %s", totals[what], what)
		}
	})
	for seed := from; seed < from+uint64(count); seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := simulate(t, seed)
			mu.Lock()
			defer mu.Unlock()
			for what, n := range w.counts {
				totals[what] += n
			}
		})
	}
}

func TestASeedReplaysItsHistory(t *testing.T) {
	for seed := *first; seed < *first+uint64(*seeds/6); seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			once, again := strings.Split(simulate(t, seed).history(), "\n"), strings.Split(simulate(t, seed).history(), "\n")
			for i := range max(len(once), len(again)) {
				if i == min(len(once), len(again)) || once[i] != again[i] {
					t.Fatalf("the runs part ways:\n%s\nand\n%s", strings.Join(once[max(i-4, 0):min(i+2, len(once))], "\n"), strings.Join(again[i:min(i+2, len(again))], "\n"))
				}
			}
		})
	}
}
