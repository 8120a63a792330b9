package simulation

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/nilas-io/nilas/internal/testkit"
)

// TestEachCallFailsInTurn moves one fault through all the calls that a program
// makes. The table must be whole afterwards, and the program must then work.
func TestEachCallFailsInTurn(t *testing.T) {
	for _, c := range []struct {
		name    string
		prepare []program
		main    program
		does    string
		memory  int64
	}{
		{"the first load", nil, load, "commits: ingest", 1 << 30},
		{"a load", []program{load, load}, load, "commits: ingest", 1 << 30},
		{"a load that must probe", []program{load, load}, load, "commits: ingest", 200},
		{"a stream", []program{load}, catchUp, "commits: ingest", 1 << 30},
		{"a compaction", []program{load, load}, compactFully, "commits: compaction", 1 << 30},
		{"a clean-up", []program{load, compactFully, clean}, clean, "files removed", 1 << 30},
	} {
		for _, f := range []fate{fails, losesReply, crashesAfter} {
			t.Run(c.name+" "+fateNames[f], func(t *testing.T) {
				t.Parallel()
				for turn, reached := int64(1), true; reached && !t.Failed(); turn++ {
					synctest.Test(t, func(t *testing.T) {
						w := newWorld(t, 3)
						w.pipeline.Memory = c.memory
						w.prepare(c.prepare)
						before := w.counts[c.does]
						reached = w.failOneCall(c.main, turn, f)
						if w.counts[c.does] == before {
							t.Fatalf("after a fault in call %d, there were no %s", turn, c.does)
						} else if !reached {
							t.Logf("%d calls", turn-1)
						}
					})
				}
			})
		}
	}
}

func (w *world) prepare(programs []program) {
	for i, main := range programs {
		if Check(w.t, w.run(fmt.Sprint("step ", i), main)); i == 0 {
			w.hurry()
		}
		time.Sleep(2 * grace)
	}
	w.produce(w.random("producer"), 20)
}

// failOneCall reports whether the program made that many calls.
func (w *world) failOneCall(main program, turn int64, f fate) bool {
	var calls atomic.Int64
	w.faulty = func(string, uint64) fate {
		if calls.Add(1) == turn {
			return f
		}
		return works
	}
	_ = w.run("swept", main) // which judges its error
	w.background.Wait()
	reached := calls.Load() >= turn
	w.losePower()
	w.judge.audit()

	w.faulty = calm
	Check(w.t, w.run("again", main))
	w.background.Wait()
	w.judge.audit()
	return reached
}
