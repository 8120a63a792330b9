package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

var errTimeout = storage.Unavailable(errors.New("the call timed out"))

type pair struct{ ID, V int64 }

func pairs(from, to, version int64) (rows []pair) {
	for id := from; id < to; id++ {
		rows = append(rows, pair{id, version})
	}
	return rows
}

func rowsOf(groups ...[]pair) (rows []model.Row) {
	for _, group := range groups {
		for _, p := range group {
			rows = append(rows, model.Row{"id": model.Int(p.ID), "v": model.Int(p.V)})
		}
	}
	return rows
}

func commit(t *testing.T, w *writer.Writer, rows ...pair) writer.Result {
	t.Helper()
	Check(t, writer.Upsert(w, rows...))
	result, err := w.Commit()
	Check(t, err)
	return result
}

func rollBack(l *Lake, to int64) {
	l.UpdateAsAnotherEngine(table.NewSetSnapshotRefUpdate(table.MainBranch, to, table.BranchRef, 0, 0, 0))
}

// otherEngineCommits adds a snapshot that changes nothing and has no state, and
// if asked expires every one before it.
func otherEngineCommits(l *Lake, expire bool) int64 {
	head := l.Head()
	s := *head.Snapshot
	s.ParentSnapshotID, s.SnapshotID, s.SequenceNumber = new(s.SnapshotID), s.SnapshotID/2, head.Metadata().LastSequenceNumber()+1
	s.Summary, s.FirstRowID, s.AddedRows = &table.Summary{Operation: table.OpReplace}, new(head.Metadata().NextRowID()), new(int64(0))
	updates := []table.Update{table.NewAddSnapshotUpdate(&s), table.NewSetSnapshotRefUpdate(table.MainBranch, s.SnapshotID, table.BranchRef, 0, 0, 0)}
	for _, old := range head.History() {
		if expire {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{old.SnapshotID}, false))
		}
	}
	l.UpdateAsAnotherEngine(updates...)
	return s.SnapshotID
}

// The tables here are append-only, where a repeat would show.

func TestACommitThatTimesOutAndLandsLater(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "")
	l.Ingest(rowsOf(pairs(0, 1, 1))...)
	var late func() error
	swaps := 0
	slow := l.With(snapshot.Interceptor{Swap: func(ctx context.Context, swap func(context.Context) error) error {
		if swaps++; swaps == 1 {
			late = func() error { return swap(ctx) }
			return errTimeout
		}
		Check(t, late()) // after the check that showed the old head
		return swap(ctx)
	}})
	if summary := slow.Ingest(rowsOf(pairs(1, 3, 1))...); swaps != 2 || summary.Commits != 1 {
		t.Fatalf("%d swaps made %+v", swaps, summary)
	}
	l.Expect(rowsOf(pairs(0, 3, 1)))
}

func TestACommitWhoseReplyIsLost(t *testing.T) {
	for name, reply := range map[string]error{"timeout": errTimeout, "conflict with itself": table.ErrCommitFailed, "untyped": errors.New("connection reset")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := NewLake(t, "")
			l.Ingest(rowsOf(pairs(0, 1, 1))...)
			l.Set("nilas.history.max-snapshots", "1")
			w := l.With(OnFirstSwap(func(swap func() error) error {
				Check(t, swap())
				ours := l.Head().ID()
				if l.Ingest(rowsOf(pairs(3, 4, 1))...); l.Head().Metadata().SnapshotByID(ours) != nil {
					t.Error("the snapshot has not been trimmed")
				}
				return reply
			})).Writer()
			commit(t, w, pairs(1, 3, 1)...)
			commit(t, w, pairs(4, 5, 1)...)
			l.Expect(rowsOf(pairs(0, 5, 1)))
		})
	}
}

func TestAnOutcomeThatCannotBeKnownIsSaidToBeUnknown(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "")
	l.Ingest(rowsOf(pairs(0, 1, 1))...)
	_, err := l.With(OnFirstSwap(func(swap func() error) error {
		Check(t, swap())
		for id := range int64(20) { // enough others to push it out of the state
			l.Ingest(rowsOf(pairs(2+id, 3+id, 1))...)
		}
		return errTimeout
	})).Load(model.Lines(rowsOf(pairs(1, 2, 1))...), pipeline.Load{})
	if !errors.Is(err, snapshot.ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	l.Expect(rowsOf(pairs(0, 22, 1)))
}

func TestEachFailedUploadLeavesTheTableAsItWas(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Ingest(rowsOf(pairs(0, 4, 1))...)
	change := append(model.Lines(rowsOf(pairs(2, 6, 2))...), `{"id":0,"v":2,"op":"d"}`...)
	for doomed := int32(1); ; doomed++ {
		var closes atomic.Int32
		_, err := l.With(OnStorage(func(verb, _ string) error {
			if verb == "close" && closes.Add(1) == doomed {
				return errors.New("the upload broke")
			}
			return nil
		})).Load(change, pipeline.Load{})
		if closes.Load() < doomed {
			if Check(t, err); doomed < 8 {
				t.Fatalf("a commit uploaded only %d files", doomed-1)
			}
			break
		}
		Fails(t, err, "the upload broke")
		l.Expect(rowsOf(pairs(0, 4, 1)))
	}
	l.Expect(rowsOf(pairs(1, 2, 1), pairs(2, 6, 2)))
}

func TestResumingAfterAnotherEngineExpiredAllOurSnapshots(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "v", "id"), FakeTopic(t, 1)
	topic.SendText(0, `{"id":1,"v":1}`, `{"id":2,"v":5,"op":"d"}`)
	Must(l.CatchUp(topic))
	otherEngineCommits(l, true)
	topic.SendText(0, `{"id":2,"v":4}`, `{"id":3,"v":1}`)
	if summary := Must(l.CatchUp(topic)); summary.Input != 2 {
		t.Fatalf("%+v", summary)
	}
	l.ExpectText(`{"id":1,"v":1}`, `{"id":3,"v":1}`)
}

func TestThePositionRollsBackWithTheTable(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, ""), FakeTopic(t, 1)
	topic.SendText(0, `{"n":1}`)
	daemon := l.Follow(topic)
	l.Reaches(topic)
	first := l.Head().ID()
	topic.SendText(0, `{"n":2}`, `{"n":3}`)
	l.Reaches(topic)
	rollBack(l, first)
	if state := Must(l.Head().Of(l.Head().Metadata().SnapshotByID(first)).State()); state.Topics[topic.Topic].Offsets[0] != 1 {
		t.Fatalf("the first snapshot has %+v", state)
	}
	l.Reaches(topic)
	if summary := Must(daemon.Stop()); summary.Input != 5 {
		t.Fatalf("%+v", summary)
	}
	l.ExpectText(`{"n":1}`, `{"n":2}`, `{"n":3}`)
}

func TestARollbackTakesTombstonesAndDeletesBack(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	w := l.Writer()
	first := commit(t, w, pairs(0, 3, 5)...).SnapshotID
	Check(t, writer.Delete(w, pair{0, 9}, pair{7, 9}))
	commit(t, w, pair{1, 9})
	rollBack(l, first)
	commit(t, w, pair{0, 6}, pair{1, 6}, pair{2, 4}, pair{7, 1})
	l.Expect(rowsOf([]pair{{0, 6}, {1, 6}, {2, 5}, {7, 1}}))
}

func TestARollbackPastWhatIsKnownStopsAndAsks(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 1)
	topic.SendText(0, `{"id":1}`)
	Must(l.CatchUp(topic))
	foreign := otherEngineCommits(l, true)
	topic.SendText(0, `{"id":2}`)
	Must(l.CatchUp(topic))
	rollBack(l, foreign)
	_, err := l.CatchUp(topic)
	Fails(t, err, "rolled back", "nilas offsets")
	l.Run(nil, "offsets", "--set", "0=1")
	Must(l.CatchUp(topic))
	l.ExpectText(`{"id":1}`, `{"id":2}`)
}

func TestTwoWritersDeleteFromOneFile(t *testing.T) {
	for _, version := range []int{2, 3} {
		l := NewLake(t, "v", "id")
		l.Pipeline.FormatVersion = version
		l.Ingest(rowsOf(pairs(0, 10, 1))...)
		l.With(BeforeFirstSwap(func() { l.IngestText(`{"id":0,"v":2,"op":"d"}`) })).IngestText(`{"id":9,"v":2,"op":"d"}`)
		l.Expect(rowsOf(pairs(1, 9, 1)))
		if deletes := Must(l.Head().FileSet(t.Context(), nil)).Deletes(); version == 3 && (len(deletes) != 1 || deletes[0].Rows != 2) {
			t.Fatalf("the vectors are %+v", deletes)
		}
	}
}

// The batch's row for key 0 loses at first, and must win once the row that beat it is gone.
func TestARebaseResolvesEveryKeyAgain(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	first := l.Ingest(rowsOf(pairs(1, 3, 1))...).SnapshotID
	l.Ingest(rowsOf([]pair{{0, 9}})...)
	l.With(BeforeFirstSwap(func() {
		rollBack(l, first)
		l.IngestText(`{"id":1,"v":8}`, `{"id":2,"v":8,"op":"d"}`, `{"id":3,"v":2}`)
	})).Ingest(rowsOf(pairs(0, 4, 5))...)
	l.Expect(rowsOf([]pair{{0, 5}, {1, 8}, {3, 5}}))
}

func TestTwoWritersAddDifferentColumns(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "", "id")
	l.IngestText(`{"id":0}`)
	l.With(BeforeFirstSwap(func() { l.IngestText(`{"id":1,"b":"text","s":{"y":true}}`) })).IngestText(`{"id":2,"a":[1],"s":{"x":2}}`)
	l.ExpectText(`{"id":0}`, `{"id":1,"b":"text","s":{"y":true}}`, `{"id":2,"a":[1],"s":{"x":2}}`)
	Same(t, "iceberg-go", peerRows(t, l.Head()), Must(Scan(t.Context(), l.Head(), "")))

	_, err := l.With(BeforeFirstSwap(func() { l.IngestText(`{"id":3,"c":"text"}`) })).Load([]byte(`{"id":4,"c":4}`), pipeline.Load{})
	Fails(t, err, "column c is a string in the table and a long in the input")
}

func TestWritersRaceOnTheSameKeys(t *testing.T) {
	t.Parallel()
	const writers, commits, keys = 4, 12, 50
	l, want := NewLake(t, "v", "id"), model.Table{Key: []string{"id"}, OrderBy: "v"}
	var running sync.WaitGroup
	for n := range int64(writers) {
		var batches [][]pair
		for c := range int64(commits) {
			batches = append(batches, pairs((c*7+n*11)%keys, keys, (c*37%commits)*writers+n))
			for _, row := range rowsOf(batches[c]) {
				want.Apply(row)
			}
		}
		w := l.Writer()
		running.Go(func() {
			for _, batch := range batches {
				commit(t, w, batch...)
			}
		})
	}
	running.Go(func() {
		Eventually(t, "the table exists", func() bool { _, err := l.Catalog().Load(t.Context(), l.Name); return err == nil })
		for range 8 {
			l.Compact(true)
		}
	})
	running.Wait()
	l.Expect(want.Rows())
}

func TestASlowCommitterGetsATurn(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	busy, stop := l.Writer(), make(chan struct{})
	commit(t, busy, pair{0, 0})
	var running sync.WaitGroup
	running.Go(func() {
		for v := int64(1); ; v++ {
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Millisecond):
				commit(t, busy, pair{0, v})
			}
		}
	})
	// Each attempt takes ten of the other's commits.
	l.With(OnStorage(func(verb, location string) error {
		if verb == "close" && strings.HasSuffix(location, ".avro") {
			time.Sleep(300 * time.Millisecond)
		}
		return nil
	})).Ingest(rowsOf([]pair{{1, 1}})...)
	close(stop)
	if running.Wait(); l.Status().Rows != 2 || l.Head().Metadata().Properties()["nilas.turn"] != "" {
		t.Fatal(l.Status(), l.Head().Metadata().Properties())
	}
}

func TestADeadAskersTurnLapses(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Ingest(rowsOf(pairs(0, 1, 1))...)
	l.UpdateAsAnotherEngine(table.NewSetPropertiesUpdate(iceberg.Properties{"nilas.turn": fmt.Sprint("dead 2 1000 ", 300)}))
	began := time.Now()
	l.Ingest(rowsOf(pairs(1, 2, 1))...)
	if time.Since(began) < 300*time.Millisecond || l.Head().Metadata().Properties()["nilas.turn"] != "" {
		t.Fatal("the turn was ignored, or is still there")
	}
}
