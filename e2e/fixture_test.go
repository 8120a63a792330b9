package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

var addFixtures = flag.String("add-fixtures", "", "write the fixtures of a new stored format, with this number")

// Iceberg names files by their full paths, so the fixtures' are below a folder
// that stands for wherever they have been unpacked.
const fixtureRoot = "file:///fixture"

type relocated struct {
	storage.Local
	folder string
}

func (r relocated) real(location string) string {
	return r.folder + strings.TrimPrefix(location, fixtureRoot)
}

func (r relocated) Get(ctx context.Context, location string) ([]byte, error) {
	return r.Local.Get(ctx, r.real(location))
}

func (r relocated) Open(ctx context.Context, location string) (storage.Reader, error) {
	return r.Local.Open(ctx, r.real(location))
}

func (r relocated) Create(ctx context.Context, location string) (storage.Writer, error) {
	return r.Local.Create(ctx, r.real(location))
}

func (r relocated) Remove(ctx context.Context, location string) error {
	return r.Local.Remove(ctx, r.real(location))
}

func (r relocated) List(ctx context.Context, folder string) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		for entry, err := range r.Local.List(ctx, r.real(folder)) {
			if entry.Location = fixtureRoot + strings.TrimPrefix(entry.Location, r.folder); !yield(entry, err) {
				return
			}
		}
	}
}

func fixtureLake(t *testing.T, folder string) (*Lake, *model.History) {
	h := model.NewHistory(1, model.Columns)
	h.Key, h.OrderBy, h.Keys = []string{"region", "id"}, "version", 60
	l := LakeFor(t, h)
	l.Config = snapshot.Config{Warehouse: fixtureRoot, Catalog: "sqlite:" + folder + "/catalog.db"}
	return l.With(snapshot.Interceptor{Store: func(storage.Store) storage.Store { return relocated{folder: folder} }}), h
}

// The fake clock starts at the same moment in every test, so no fixture's tombstones ever lapse.
func writeFixture(t *testing.T, path string, version int) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l, h := fixtureLake(t, folder)
		l.Pipeline.FormatVersion, l.Pipeline.PartitionBy = version, "flag"
		var records []model.Row
		for round := range 4 {
			batch := h.Batch(60)
			if records = append(records, batch...); l.Ingest(batch...).Commits > 0 && round%2 == 0 {
				time.Sleep(2 * time.Hour)
				l.Compact(round == 0)
			}
		}
		Check(t, os.WriteFile(folder+"/records.jsonl", model.Lines(records...), 0o600))
	})
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	Check(t, archive.AddFS(os.DirFS(folder)))
	Check(t, archive.Close())
	file := Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)) // a fixture is never written again
	Must(file.Write(out.Bytes()))
	Check(t, file.Close())
}

// TestStoredTablesOpenContinueAndCompact holds every later nilas to the tables that earlier ones wrote.
func TestStoredTablesOpenContinueAndCompact(t *testing.T) {
	for version := 2; version <= 3 && *addFixtures != ""; version++ {
		writeFixture(t, fmt.Sprintf("testdata/format%s-iceberg%d.zip", *addFixtures, version), version)
	}
	fixtures := Must(filepath.Glob("testdata/format*.zip"))
	if len(fixtures) < 2 {
		t.Fatal("the fixtures are missing")
	}
	for _, path := range fixtures {
		t.Run(filepath.Base(path), func(t *testing.T) {
			folder, content := t.TempDir(), Must(os.ReadFile(path))
			Check(t, os.CopyFS(folder, Must(zip.NewReader(bytes.NewReader(content), int64(len(content))))))
			synctest.Test(t, func(t *testing.T) { continueFixture(t, folder) })
		})
	}
}

func continueFixture(t *testing.T, folder string) {
	l, h := fixtureLake(t, folder)
	l.Pipeline.Definition, l.Pipeline.DeleteColumn = writer.Definition{}, "" // the table must say
	records := model.Parse(Must(os.ReadFile(folder + "/records.jsonl")))
	for _, record := range records {
		h.Apply(record)
	}
	time.Sleep(5 * time.Hour)
	l.Expect(h.Rows())

	// These are all late, so only the stored versions and tombstones keep them out.
	for _, record := range records[:60] {
		h.Apply(record)
	}
	l.Ingest(records[:60]...)
	l.Expect(h.Rows())
	l.Ingest(h.Batch(400)...)
	l.Expect(h.Rows())
	if done := Must(l.Maintain(true, snapshot.CleanOptions{Purge: true})); done.FilesOut == 0 || done.FilesDeleted == 0 {
		t.Errorf("compaction and clean-up did only %+v", done)
	}
	l.Expect(h.Rows())
}
