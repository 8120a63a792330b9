package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nilas-io/nilas/internal/pipeline"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/writer"
)

func TestDeletesThatArriveDuringARewriteAreCarriedOver(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		h, l := randomLake(t, seed)
		l.Pipeline.CommitRows = 100
		l.Ingest(h.Batch(500)...)
		var once sync.Once
		during := OnStorage(func(verb, location string) error {
			if verb == "close" && strings.HasSuffix(location, ".parquet") {
				once.Do(func() { l.Ingest(h.Batch(150)...) })
			}
			return nil
		})
		during.Swap = BeforeFirstSwap(func() { l.Ingest(h.Batch(50)...) }).Swap
		if m := l.With(during).Compact(true); m.Commits != 1 || m.Abandoned != 0 || l.Head().Snapshot.Summary.Operation != "replace" {
			t.Fatalf("%+v", m)
		}
		l.Expect(h.Rows())
		Same(t, "iceberg-go", peerRows(t, l.Head()), h.Rows())
	})
}

func TestAPendingDeleteFollowsItsRowIntoACompactedFile(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Pipeline.CommitRows = 2
	l.Ingest(rowsOf(pairs(0, 8, 1))...)
	l.With(BeforeFirstSwap(func() { l.Compact(true) })).IngestText(`{"id":0,"v":2,"op":"d"}`, `{"id":7,"v":2}`)
	l.Expect(rowsOf(pairs(1, 7, 1), pairs(7, 8, 2)))
}

func TestTwoWorkersOnOneTable(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Pipeline.CommitRows = 2
	l.Ingest(rowsOf(pairs(0, 10, 1))...)
	if m := l.With(BeforeFirstSwap(func() { l.Compact(false) })).Compact(false); m.Abandoned != 1 || m.Commits != 0 {
		t.Fatalf("%+v", m)
	}
	l.Expect(rowsOf(pairs(0, 10, 1)))
}

func TestARewriteGivesUpWhenARollbackRevivesRows(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	first := l.Ingest(rowsOf(pairs(0, 4, 1))...).SnapshotID
	l.IngestText(`{"id":0,"v":2,"op":"d"}`)
	l.With(BeforeFirstSwap(func() {
		rollBack(l, first)
		l.Ingest(rowsOf(pairs(4, 5, 1))...)
	})).Compact(true)
	l.Expect(rowsOf(pairs(0, 5, 1)))
}

// stored returns each live row's key and lineage, in the order of its files.
func stored(t *testing.T, l *Lake) (ids []int64, lineage map[int64][2]int64) {
	head, lineage := l.Head(), map[int64][2]int64{}
	files := Must(head.FileSet(t.Context(), nil))
	schema := types.NewSchema(head.Schema.Child("id"), mor.RowID, mor.UpdatedSequence)
	for i, dead := range Must(files.Dead(t.Context(), head.Source.Deletes(), files.Data())) {
		f := files.Data()[i]
		Check(t, head.Source.Scan(t.Context(), f, schema, dead, func(batch *types.Vector, positions []uint32) error {
			for i, position := range positions {
				c := batch.Children
				own := [2]int64{*f.FirstRowID + int64(position), f.Sequence}
				if c[1].Valid[i] != 0 {
					own = [2]int64{c[1].Words[i], c[2].Words[i]}
				}
				ids, lineage[c[0].Words[i]] = append(ids, c[0].Words[i]), own
			}
			return nil
		}))
	}
	return ids, lineage
}

// The rows here are several runs of the external sort.
func TestARewriteSortsAndKeepsRowLineage(t *testing.T) {
	t.Parallel()
	type wide struct {
		ID, V int64
		Pad   string
	}
	const rows = 130_000
	l := NewLake(t, "v", "id")
	w := l.Writer()
	for part := range int64(4) {
		for i := part; i < rows+1000; i += 4 {
			Check(t, writer.Upsert(w, wide{i*7919%rows - 500, i, strings.Repeat("x", 900)}))
		}
		Must(w.Commit())
	}
	_, before := stored(t, l)
	for round := range 2 {
		l.Compact(true)
		ids, after := stored(t, l)
		if len(ids) != rows || !slices.IsSorted(ids) || !maps.Equal(before, after) {
			t.Fatalf("round %d: %d rows, sorted %t, lineage kept %t", round, len(ids), slices.IsSorted(ids), maps.Equal(before, after))
		}
		Check(t, writer.Upsert(w, wide{5, 2 * rows, ""}))
		Must(w.Commit())
		_, before = stored(t, l)
	}
}

func TestThousandsOfPartitions(t *testing.T) {
	t.Parallel()
	const partitions = 2000
	l := NewLake(t, "v", "id")
	l.Pipeline.PartitionBy = "truncate(2,id)"
	l.Ingest(rowsOf(pairs(0, 2*partitions, 1))...)
	var want []pair
	for id := range int64(2 * partitions) {
		want = append(want, pair{id, 1 + id%2})
	}
	l.Ingest(rowsOf(slices.DeleteFunc(slices.Clone(want), func(p pair) bool { return p.V == 1 }))...)
	if m := l.Compact(false); m.FilesIn != 2*partitions || m.FilesOut != partitions || m.Commits < 2 {
		t.Fatalf("%+v", m)
	}
	l.Expect(rowsOf(want))
}

func TestVersion2DeletesAreFolded(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Pipeline.FormatVersion, l.Pipeline.CommitRows = 2, 100
	l.Ingest(rowsOf(pairs(0, 200, 1))...)
	for id := range 6 {
		l.IngestText(fmt.Sprintf(`{"id":%d,"v":2,"op":"d"}`, id), fmt.Sprintf(`{"id":%d,"v":2,"op":"d"}`, 199-id))
	}
	if status := l.Status(); status.DeleteFiles != 6 {
		t.Fatalf("a commit should write one delete file for its partition: %+v", status)
	}
	if m, status := l.Compact(false), l.Status(); m.FilesIn != 0 || status.DeleteFiles != 2 || status.DeadRows != 12 {
		t.Fatalf("%+v left %+v", m, status)
	}
	l.Expect(rowsOf(pairs(6, 194, 1)))
}

func TestANightlyCorrectionUnderLiveUpdates(t *testing.T) {
	eachSeed(t, 9, func(t *testing.T, seed uint64) {
		h := model.NewHistory(seed, model.Columns[:2])
		l, topic := LakeFor(t, h), FakeTopic(t, 2)
		l.Pipeline.FormatVersion, h.Keys = 2+int(seed%2), 300
		daemon := l.Follow(topic)
		play := func(n int) {
			topic.Play(h, n)
			l.Reaches(topic)
		}
		play(800)
		l.Run(nil, "tag", "night")

		// The file corrects the flagged rows at old versions, lacks some, and has new ones.
		atNight, corrected := h.Rows(), map[string]model.Row{}
		for i, row := range atNight {
			if row["flag"] == true && i%3 > 0 {
				corrected[h.KeyOf(row)] = maps.Clone(row)
			}
		}
		for range 30 {
			key := h.RandomKey()
			corrected[h.KeyOf(key)] = key
		}
		for _, row := range corrected {
			row["flag"], row["small"], row["version"] = true, model.Int(-1), model.Int(-10)
		}
		h.Changed = map[string]bool{}
		play(100)
		l.Compact(true)
		Must(l.With(BeforeFirstSwap(func() { play(100) })).Load(model.Lines(slices.Collect(maps.Values(corrected))...), pipeline.Load{ReplaceWhere: "flag", AsOf: "night"}))

		h.Correct(atNight, slices.Collect(maps.Values(corrected)), func(row model.Row) bool { return row["flag"] == true })
		l.Expect(h.Rows())
		Must(daemon.Stop())
		topic.Play(h, 300)
		Must(l.CatchUp(topic))
		l.Expect(h.Rows())
	})
}

func TestACorrectionRefusesARowOutsideItsScope(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Ingest(rowsOf(pairs(0, 4, 1))...)
	_, err := l.Load(model.Lines(rowsOf(pairs(1, 3, 2))...), pipeline.Load{ReplaceWhere: "id < 2", AsOf: "main"})
	Fails(t, err, "line 2", "does not match")
	Must(l.Load(nil, pipeline.Load{ReplaceWhere: "id < 2", AsOf: "main"}))
	l.Expect(rowsOf(pairs(2, 4, 1)))
}

func TestDeleteWhereLeavesTombstonesAndSeesLateArrivals(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Ingest(rowsOf(pairs(0, 6, 5))...)
	w := l.With(BeforeFirstSwap(func() { l.Ingest(rowsOf([]pair{{1, 7}, {-1, 5}})...) })).Writer()
	Check(t, w.DeleteWhere("id < 3"))
	if result := Must(w.Commit()); result.Removed != 4 {
		t.Fatalf("%+v", result)
	}
	commit(t, w, pair{0, 4})
	l.Ingest(rowsOf([]pair{{1, 6}, {2, 6}})...)
	l.Expect(rowsOf([]pair{{2, 6}}, pairs(3, 6, 5)))
}

func TestRowsThatAnotherEngineAppendsAreUpserts(t *testing.T) {
	for _, by := range []string{"commit", "compact", "idle daemon"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			l, topic := NewLake(t, "v", "id"), FakeTopic(t, 1)
			l.Pipeline.NoLineage = true
			l.IngestText(`{"id":1,"v":5,"op":"old"}`, `{"id":2,"v":5,"op":"old"}`, `{"id":3,"v":5,"op":"old"}`, `{"id":4,"v":5,"op":"d"}`)
			l.AppendAsAnotherEngine(model.Parse([]byte(`{"id":1,"v":6} {"id":2,"v":5} {"id":3,"v":4} {"id":4,"v":4} {"id":5,"v":2} {"id":5,"v":1}`))...)
			Fails(t, l.Command("verify").Run(), "exit status 1")
			switch by {
			case "commit":
				l.IngestText(`{"id":1,"v":0}`)
			case "compact":
				l.Compact(false)
			default:
				l.Follow(topic)
				Eventually(t, "the losers are gone", func() bool { return l.Status().Rows == 4 })
			}
			l.ExpectText(`{"id":1,"v":6}`, `{"id":2,"v":5}`, `{"id":3,"v":5,"op":"old"}`, `{"id":5,"v":2}`)
		})
	}
}
