// Package catalogcases holds the tests that every catalog must pass.
package catalogcases

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// Run runs each case on a table of its own.
func Run(t *testing.T, config snapshot.Config) {
	for name, test := range map[string]func(*testing.T, *Lake){
		"v2":          func(t *testing.T, l *Lake) { history(t, l, 2) },
		"v3":          func(t *testing.T, l *Lake) { history(t, l, 3) },
		"conflict":    conflict,
		"lost_reply":  lostReply,
		"tags":        tags,
		"large_first": largeFirstCommit,
	} {
		t.Run(name, func(t *testing.T) {
			l := NewLake(t, "v", "id")
			l.Config, l.Name = config, fmt.Sprintf("cases.%s_%d", name, rand.Uint32())
			if _, err := l.Catalog().Load(t.Context(), l.Name); !errors.Is(err, snapshot.ErrNoTable) {
				t.Fatal("a missing table gives", err)
			}
			if test(t, l); !slices.Contains(Must(l.Catalog().Tables(t.Context())), l.Name) {
				t.Fatal("the table is not listed")
			}
		})
	}
}

func history(t *testing.T, l *Lake, version int) {
	h := model.NewHistory(1, model.Columns[:10])
	l.Pipeline = LakeFor(t, h).Pipeline
	l.Pipeline.FormatVersion, l.Pipeline.PartitionBy, l.Pipeline.CommitRows = version, "bucket(2,id)", 100
	l.Ingest(h.Batch(300)...)
	h.Columns = model.Columns
	l.Declare(h.Types()...).Ingest(h.Batch(200)...)
	l.Expect(h.Rows())
	if m := Must(l.Maintain(true, snapshot.CleanOptions{Purge: true})); m.FilesDeleted == 0 || l.Head().FormatVersion() != version {
		t.Fatalf("%+v", m)
	}
	l.Ingest(h.Batch(100)...)
	l.Expect(h.Rows())
}

func conflict(_ *testing.T, l *Lake) {
	l.IngestText(`{"id":1,"v":1}`, `{"id":2,"v":1}`)
	l.With(BeforeFirstSwap(func() { l.IngestText(`{"id":1,"v":3,"a":true}`) })).IngestText(`{"id":1,"v":2}`, `{"id":2,"v":2,"b":"x"}`)
	l.ExpectText(`{"id":1,"v":3,"a":true}`, `{"id":2,"v":2,"b":"x"}`)
}

func lostReply(t *testing.T, l *Lake) {
	l.Pipeline.Definition = writer.Definition{Append: true}
	l.With(OnFirstSwap(func(swap func() error) error {
		Check(t, swap())
		return storage.Unavailable(errors.New("the reply was lost"))
	})).IngestText(`{"n":1}`)
	l.ExpectText(`{"n":1}`)
}

func tags(t *testing.T, l *Lake) {
	l.IngestText(`{"id":1,"v":1}`)
	first := l.Head()
	l.IngestText(`{"id":1,"v":2}`)
	// The tag comes just as a commit is about to trim its snapshot.
	Must(l.With(BeforeFirstSwap(func() { Check(t, admin.Tag(t.Context(), first, "kept", 0, false)) })).Maintain(false, snapshot.CleanOptions{Purge: true}))
	Same(t, "the tag", Must(Scan(t.Context(), Must(l.Head().At("kept")), "")), model.Parse([]byte(`{"id":1,"v":1}`)))
	Check(t, admin.Untag(t.Context(), l.Table(), "kept"))
	Fails(t, admin.Untag(t.Context(), l.Table(), "kept"), "no tag")
}

// largeFirstCommit makes a provisional table, and a file of several parts.
func largeFirstCommit(t *testing.T, l *Lake) {
	type row struct {
		ID, V int64
		Data  []byte
	}
	w, random := l.Writer(), rand.NewChaCha8([32]byte{})
	for id := range int64(70) {
		data := make([]byte, 1<<20)
		Must(random.Read(data[:300_000]))
		Check(t, writer.Upsert(w, row{id, 1, data}))
	}
	Must(w.Commit())
	if verdict := Must(admin.Verify(t.Context(), l.Head())); verdict.Rows != 70 || len(verdict.Faults) > 0 || l.Status().Bytes < 20<<20 {
		t.Fatal(verdict.Rows, strings.Join(verdict.Faults, "\n"))
	}
}
