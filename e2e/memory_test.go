package e2e

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/writer"
)

type versioned struct{ ID, V int64 }

// copyOnWriteDelete has another engine remove a row by copying its neighbours to a new file.
func copyOnWriteDelete(t *testing.T, l *Lake, id int64) {
	l.UpdateAsAnotherEngine(table.NewSetPropertiesUpdate(iceberg.Properties{"write.delete.mode": "copy-on-write"}))
	_, theirs := l.AsAnotherEngine()
	Must(theirs.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("id"), id), nil))
}

func upsertAndCommit(t *testing.T, w *writer.Writer, rows ...versioned) {
	Check(t, writer.Upsert(w, rows...))
	Must(w.Commit())
}

func TestACorrectedRowOutlivesTombstonesThatDidNotFitInMemory(t *testing.T) {
	l := NewLake(t, "v", "id")
	l.Pipeline.Memory, l.Pipeline.FormatVersion = 8<<10, 2
	w := l.Writer()
	for id := range int64(500) {
		Check(t, writer.Delete(w, versioned{id, 10}))
	}
	upsertAndCommit(t, w, versioned{1000, 1})
	w = l.Writer()
	Check(t, w.ReplaceWhere("id < 100", fmt.Sprint(l.Head().ID())))
	upsertAndCommit(t, w, versioned{7, 1}, versioned{8, 1})
	copyOnWriteDelete(t, l, 8)
	upsertAndCommit(t, w, versioned{2000, 1})
	l.ExpectText(`{"id":7,"v":1}`, `{"id":1000,"v":1}`, `{"id":2000,"v":1}`)
}

func TestATombstoneCountsAgainWhenAnotherEngineDeletesTheRow(t *testing.T) {
	l := NewLake(t, "v", "id")
	l.Pipeline.FormatVersion = 2
	w := l.Writer()
	Check(t, writer.Delete(w, versioned{7, 10}))
	upsertAndCommit(t, w, versioned{1000, 1})
	upsertAndCommit(t, w, versioned{7, 11})
	copyOnWriteDelete(t, l, 7)
	upsertAndCommit(t, w, versioned{7, 5}, versioned{8, 1}) // as a restarted writer would have it
	l.ExpectText(`{"id":8,"v":1}`, `{"id":1000,"v":1}`)
}

func TestAnotherEnginesFileMayHoldMoreKeysThanMemory(t *testing.T) {
	const rows, keys = 40_000, 25_000
	l, want := NewLake(t, "v", "id"), model.Table{Key: []string{"id"}, OrderBy: "v"}
	l.Pipeline.Memory = 256 << 10
	upsertAndCommit(t, l.Writer(), versioned{0, 0})
	appended := make([]model.Row, rows)
	for i := range appended {
		appended[i] = model.Row{"id": model.Int(i * 7919 % keys), "v": model.Int(i * 31 % 1000)}
		want.Apply(appended[i])
	}
	l.AppendAsAnotherEngine(appended...)
	Must(l.Writer().Commit())
	l.Expect(want.Rows())
}
