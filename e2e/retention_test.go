package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// onFastClock runs a test in which sleeping takes no time.
func onFastClock(t *testing.T, test func(t *testing.T, l *Lake)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, NewLake(t, "v", "id")) })
}

// aWeekPasses lets every retention and grace period run out.
func aWeekPasses(l *Lake) {
	for _, wait := range []time.Duration{6 * 24 * time.Hour, 2 * time.Hour, 2 * time.Hour, 2 * time.Hour} {
		time.Sleep(wait)
		l.Compact(false)
	}
}

func filesIn(l *Lake) (paths []string, bytes int64) {
	for entry, err := range (storage.Local{}).List(l.T.Context(), l.Head().Location()) {
		Check(l.T, err)
		paths, bytes = append(paths, Must(storage.LocalPath(entry.Location))), bytes+entry.Size
	}
	return paths, bytes
}

func countFiles(l *Lake, folder, suffix string) int {
	paths, _ := filesIn(l)
	return len(slices.DeleteFunc(paths, func(p string) bool { return filepath.Base(filepath.Dir(p)) != folder || !strings.HasSuffix(p, suffix) }))
}

func TestOldFilesGoOnlyAfterTheGracePeriod(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		l.Pipeline.CommitRows = 2
		l.Ingest(rowsOf(pairs(0, 10, 1))...)
		l.Set("nilas.history.hourly-tags", "0")
		l.Set("nilas.history.daily-tags", "0")
		scanner := Must(reader.Open(t.Context(), l.Name, reader.Options{Config: l.Config}))
		defer func() { Check(t, scanner.Close()) }()
		time.Sleep(2 * time.Hour)
		read := 0
		for _, err := range reader.Rows[pair](t.Context(), scanner, reader.Query{}) {
			if Check(t, err); read == 0 { // the scan is under way
				l.Compact(true)
				time.Sleep(31 * time.Minute)
				l.Compact(false)
				time.Sleep(59 * time.Minute)
				if m := l.Compact(false); m.FilesWaiting < 5 || l.Head().Metadata().SnapshotByID(scanner.Snapshot().ID) != nil || countFiles(l, "data", "") != 6 {
					t.Fatalf("the snapshot should be gone, and its files waiting: %+v", m)
				}
			}
			read++
		}
		time.Sleep(2 * time.Minute)
		if l.Compact(false); read != 10 || countFiles(l, "data", "") != 1 {
			t.Fatalf("the scan read %d rows, and %d data files are left", read, countFiles(l, "data", ""))
		}
		l.Expect(rowsOf(pairs(0, 10, 1)))
	})
}

func TestCleanUpComesToRest(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		l.Pipeline.CommitRows = 1
		l.Ingest(rowsOf(pairs(0, 30, 1), pairs(0, 30, 2))...)
		aWeekPasses(l)
		aWeekPasses(l)
		settled := l.Head().MetadataLocation()
		if aWeekPasses(l); l.Head().MetadataLocation() != settled || countFiles(l, "metadata", ".json") > 21 || countFiles(l, "data", "") != 1 {
			paths, _ := filesIn(l)
			t.Fatalf("an idle table is still being changed, or has kept files: %v", paths)
		}
	})
}

func TestAStalledWritersFilesAreWrittenAgain(t *testing.T) {
	for name, stall := range map[string]time.Duration{"recorded": 0, "deleted": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			onFastClock(t, func(t *testing.T, l *Lake) {
				l.Ingest(rowsOf(pairs(0, 2, 1))...)
				w := l.With(BeforeFirstSwap(func() {
					for _, wait := range []time.Duration{2 * time.Hour, stall} {
						time.Sleep(wait)
						l.Compact(false)
					}
				})).Writer()
				Check(t, writer.Upsert(w, pairs(1, 3, 2)...))
				_, err := w.Commit()
				want := rowsOf(pairs(0, 1, 1), pairs(1, 3, 2))
				if stall > 0 { // its file has gone, so the commit must fail whole
					if want = rowsOf(pairs(0, 2, 1)); !errors.Is(err, writer.ErrOvertaken) {
						t.Fatal(err)
					}
				} else {
					Check(t, err)
				}
				aWeekPasses(l)
				l.Expect(want)
			})
		})
	}
}

func TestCleanUpTakesOnlyWhatIsCertainlyGarbage(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		l.Ingest(rowsOf(pairs(0, 4, 1))...)
		head := l.Head()
		folder := Must(storage.LocalPath(head.Location()))
		crashed := Must(storage.LocalPath(head.NewPath(snapshot.DataFile)))
		strangers := []string{folder + "/data/00000-spark-at-work.parquet", folder + "/data/00000000-0001-4000-8000-000000000000.parquet", folder + "/metadata/00000-other.metadata.json"}
		for _, path := range append(strangers, crashed) {
			Check(t, os.WriteFile(path, []byte("{}"), 0o600))
		}
		// The table's location is now spelled another way, and through a link.
		link := filepath.Join(t.TempDir(), "link")
		Check(t, os.Symlink(folder, link))
		l.UpdateAsAnotherEngine(table.NewSetLocationUpdate("file:" + link))
		l.Ingest(rowsOf(pairs(4, 5, 1))...)
		aWeekPasses(l)
		for _, path := range strangers {
			Must(os.Stat(path))
		}
		if _, err := os.Stat(crashed); !errors.Is(err, fs.ErrNotExist) {
			t.Fatal("a crashed run's file is still there")
		}
		l.Expect(rowsOf(pairs(0, 5, 1)))
	})
}

func TestStatisticsAndATagMadeDuringExpirySurvive(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		described := l.Ingest(rowsOf(pairs(0, 2, 1))...).SnapshotID
		tagged := l.Ingest(rowsOf(pairs(0, 2, 2))...).SnapshotID
		untagged := l.Ingest(rowsOf(pairs(0, 2, 3))...).SnapshotID
		l.Ingest(rowsOf(pairs(0, 2, 4))...)
		statistics := l.Head().NewPath(snapshot.DataFile)
		Check(t, storage.Put(t.Context(), storage.Local{}, statistics, []byte("PFA1")))
		l.UpdateAsAnotherEngine(table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: described, StatisticsPath: statistics}))
		time.Sleep(time.Hour)
		l.With(BeforeFirstSwap(func() { l.UpdateAsAnotherEngine(table.NewSetSnapshotRefUpdate("audit", tagged, table.TagRef, 0, 0, 0)) })).Compact(false)
		aWeekPasses(l)
		head := l.Head()
		if Must(head.Source.Store.Get(t.Context(), statistics)); head.Metadata().SnapshotByID(described) == nil || head.Metadata().SnapshotByID(untagged) != nil {
			t.Fatal(admin.Snapshots(head))
		}
		Same(t, "the tag", Must(Scan(t.Context(), Must(head.At("audit")), "")), rowsOf(pairs(0, 2, 2)))
	})
}

func TestAPuffinFileWithOneLiveVectorSurvives(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		l.Ingest(rowsOf(pairs(0, 50, 1))...)
		l.Ingest(rowsOf(pairs(50, 100, 1))...)
		l.IngestText(`{"id":0,"v":2,"op":"d"}`, `{"id":99,"v":2,"op":"d"}`)
		l.IngestText(`{"id":1,"v":2,"op":"d"}`)
		if aWeekPasses(l); countFiles(l, "data", ".puffin") != 2 {
			t.Fatal(filesIn(l))
		}
		l.Expect(rowsOf(pairs(2, 99, 1)))
	})
}

func TestTombstonesLastAWeekAndThenGo(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		w := l.Writer()
		commit(t, w, pair{100, 1})
		for id := range int64(40) { // enough to be merged
			Check(t, writer.Delete(w, pair{id, 5}))
			Must(w.Commit())
		}
		if files := len(Must(l.Head().State()).Tombstones); files > 8 {
			t.Fatalf("there are %d tombstone files", files)
		}
		aWeekPasses(l) // less 18 hours
		commit(t, w, pairs(0, 40, 4)...)
		l.Ingest(rowsOf(pairs(0, 40, 4))...)
		l.Expect(rowsOf([]pair{{100, 1}}))
		aWeekPasses(l)
		if aWeekPasses(l); l.Status().Tombstones != 0 || countFiles(l, "_nilas", ".parquet") != 1 /* the ledger */ {
			t.Fatal(filesIn(l))
		}
	})
}

func TestHistoryIsAWindowAndThenTags(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		w, began := l.Writer(), time.Now()
		const step, commits = 20 * time.Minute, 7 * 72
		for v := range int64(commits) {
			time.Sleep(step)
			commit(t, w, pair{0, v})
		}
		head := l.Head()
		if n := len(head.History()); n < 2+23+3 || n > 3+24+4 {
			t.Fatalf("%d snapshots are kept", n)
		}
		versionAt := func(ago time.Duration) time.Duration {
			view := Must(head.At(time.Now().Add(-ago).Format(time.RFC3339)))
			return time.Since(began) - time.UnixMilli(view.Snapshot.TimestampMs).Sub(began)
		}
		if a, b, c := versionAt(25*time.Minute), versionAt(5*time.Hour), versionAt(60*time.Hour); a != 2*step || b != 5*time.Hour+step || c != 72*time.Hour+step {
			t.Fatal(a, b, c)
		}
		_, err := head.At(began.Add(time.Hour).Format(time.RFC3339))
		Fails(t, err, "no snapshot from")
	})
}

func TestGarbageCollectionCanBeTurnedOff(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) {
		l.Pipeline.CommitRows = 1
		l.Ingest(rowsOf(pairs(0, 5, 1))...)
		l.Set("gc.enabled", "false")
		if aWeekPasses(l); len(l.Head().History()) != 7 || countFiles(l, "data", "") != 6 {
			t.Fatal(filesIn(l))
		}
	})
}

func TestATimeToLiveDropsOldPartitions(t *testing.T) {
	onFastClock(t, func(t *testing.T, l *Lake) { // the clock starts at 2000-01-01
		l.Pipeline.PartitionBy = "day(at)"
		kept := []string{`{"id":3,"v":1,"at":"1999-12-22T00:00:00Z"}`, `{"id":4,"v":1}`}
		l.IngestText(append(kept, `{"id":1,"v":1,"at":"1999-12-01T00:00:00Z"}`, `{"id":2,"v":1,"at":"1999-12-21T23:59:59Z"}`)...)
		l.Set("nilas.ttl", "10d")
		l.Compact(false)
		if l.ExpectText(kept...); l.Head().Snapshot.Summary.Operation != table.OpDelete {
			t.Fatal("a drop must not pass for a rewrite")
		}
	})
}

func TestPurgeErasesDeletedRows(t *testing.T) {
	t.Parallel()
	l := NewLake(t, "v", "id")
	l.Ingest(rowsOf(pairs(0, 100, 1))...)
	before := Must(l.Head().FileSet(t.Context(), nil)).Data()[0].Path
	l.Run(nil, "delete", "--where", "id = 0")
	l.Run(nil, "compact", "--purge")
	if _, err := os.Stat(Must(storage.LocalPath(before))); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal("the file that held the row is still there")
	}
	l.Ingest(rowsOf([]pair{{0, 0}})...)
	l.Expect(rowsOf(pairs(1, 100, 1)))
}
