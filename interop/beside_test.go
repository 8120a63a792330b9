//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

func rowsFrom(from, to, version int) (lines []string) {
	for id := from; id < to; id++ {
		lines = append(lines, fmt.Sprintf(`{"id":%d,"v":%d,"note":"stream"}`, id, version))
	}
	return lines
}

// A follower is a daemon, with a model that follows Spark's commits as well.
type follower struct {
	*Lake
	topic *Topic
	model *model.Table
}

func (f follower) send(lines ...string) {
	f.topic.SendText(0, lines...)
	for _, line := range lines {
		f.model.Apply(model.Parse([]byte(line))[0])
	}
	f.Reaches(f.topic)
}

func TestTheDaemonFollowsSpark(t *testing.T) {
	eachVersion(t, func(t *testing.T, l *Lake, version int) {
		l.Pipeline.FormatVersion, l.Pipeline.NoLineage = version, true
		f := follower{l, FakeTopic(t, 1), &model.Table{Key: []string{"id"}, OrderBy: "v"}}
		daemon := l.Follow(f.topic)
		f.send(rowsFrom(0, 100, 5)...)
		f.send(rowsFrom(50, 150, 6)...)
		views, rows := []*snapshot.View{l.Head()}, [][]model.Row{f.model.Rows()}
		check := func() {
			t.Helper()
			agree(l, f.model.Rows())
			views, rows = append(views, l.Head()), append(rows, f.model.Rows())
		}

		sql(l, "DELETE FROM $t WHERE id BETWEEN 40 AND 59")
		for id := 40; id < 60; id++ {
			f.model.Apply(model.Row{"id": model.Int(id), "v": model.Int(6), "op": "d"})
		}
		check()
		f.send(rowsFrom(55, 65, 7)...)
		check()

		sql(l, `MERGE INTO $t t USING (SELECT id, 8L AS v, 'merged' AS note FROM range(140, 160)) s ON t.id = s.id
			WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *`)
		for id := 140; id < 160; id++ {
			f.model.Apply(model.Row{"id": model.Int(id), "v": model.Int(8), "note": "merged"})
		}
		f.send(append(rowsFrom(135, 145, 7), rowsFrom(155, 165, 9)...)...)
		check()

		sql(l, "CALL system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'))", "CALL system.rewrite_manifests('$t')")
		check()
		f.send(rowsFrom(0, 200, 6)[60:]...)
		check()

		sql(l, "INSERT INTO $t VALUES (1, 9, 'appended'), (2, 1, 'too old')")
		f.model.Apply(model.Row{"id": model.Int(1), "v": model.Int(9), "note": "appended"})
		Eventually(t, "the losers are gone", func() bool { return l.Status().Rows == int64(len(f.model.Rows())) })
		check()

		before := l.Head().ID()
		f.send(rowsFrom(0, 30, 20)...)
		sql(l, fmt.Sprintf("CALL system.rollback_to_snapshot('$t', %d)", before))
		l.Reaches(f.topic) // again, since the position went back too
		check()
		Must(daemon.Stop())

		for a := range views {
			for b := a + 1; b < len(views); b++ {
				var events []model.Row
				for batch, err := range scan.Changes(t.Context(), views[a], views[b], scan.Query{Schema: views[b].Schema}) {
					Check(t, err)
					events = append(events, RowsOf(batch)...)
				}
				Same(t, fmt.Sprint("the feed from ", a, " to ", b), Must(f.model.Replay(rows[a], events)), rows[b])
			}
		}
	})
}

func TestRestartingAfterSparksMaintenance(t *testing.T) {
	eachVersion(t, func(t *testing.T, l *Lake, version int) {
		l.Pipeline.FormatVersion = version
		f := follower{l, FakeTopic(t, 1), &model.Table{Key: []string{"id"}, OrderBy: "v"}}
		daemon := l.Follow(f.topic)
		f.send(rowsFrom(0, 100, 5)...)
		f.send(`{"id":1,"v":9,"op":"d"}`)
		f.send(append(rowsFrom(50, 150, 6), `{"id":2,"v":9,"op":"d"}`)...)
		Must(daemon.Stop())

		// The procedure refuses files younger than a day, so they are listed to it as old ones.
		head := l.Head()
		var files []string
		for entry, err := range head.Source.Store.List(t.Context(), head.Location()) {
			Check(t, err)
			files = append(files, fmt.Sprintf("('%s', timestamp '2000-01-01')", entry.Location))
		}
		orphan := head.NewPath(snapshot.PrivateFile)
		Check(t, storage.Put(t.Context(), head.Source.Store, orphan, nil))
		removed := sql(l, "CALL system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'))",
			fmt.Sprintf("CALL system.expire_snapshots(table => '$t', older_than => timestamp '%s')", time.Now().Add(time.Hour).UTC().Format(time.DateTime)),
			fmt.Sprintf("CREATE OR REPLACE TEMPORARY VIEW listed AS SELECT * FROM VALUES %s, ('%s', timestamp '2000-01-01') AS f(file_path, last_modified)", strings.Join(files, ","), orphan),
			"CALL system.remove_orphan_files(table => '$t', file_list_view => 'listed')")
		if len(l.Head().History()) != 1 || !strings.Contains(fmt.Sprint(removed), orphan) {
			t.Fatal("Spark has kept our snapshots, or has not looked among the tombstones:", removed)
		}

		daemon = l.Follow(f.topic)
		f.send(rowsFrom(0, 4, 8)...)
		if summary := Must(daemon.Stop()); summary.Input != 4 || summary.Superseded != 2 {
			t.Errorf("%+v", summary)
		}
		agree(l, f.model.Rows())
		l.Compact(true)
		agree(l, f.model.Rows())
	})
}

func TestSparkSeesRowLineageKeptByCompaction(t *testing.T) {
	l := shared(NewLake(t, "v", "id"))
	l.Pipeline.CommitRows = 10
	l.IngestText(append(rowsFrom(0, 200, 1), rowsFrom(20, 40, 2)...)...) // enough commits to merge manifests
	const query = "SELECT id, _row_id, _last_updated_sequence_number FROM $t"
	before := sql(l, query)
	l.Compact(true)
	if Same(t, "row lineage", sql(l, query), before); len(sql(l, "SELECT DISTINCT _row_id FROM $t")) != 200 {
		t.Error("row IDs repeat")
	}
}
