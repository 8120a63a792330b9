package simulation

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/admin"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

// A batch is one job's commit: some records, or else the deletion of a shard.
type batch struct {
	records []model.Row
	shard   int
	// landed is the judge's to set. refused says that the job was told that it had not.
	landed, refused bool
}

// A judge looks at the table the instant that each swap lands, through a handle
// that no fault touches, and keeps the model in step.
type judge struct {
	*world
	handle *snapshot.Table

	lock    sync.Mutex
	model   model.Table
	head    int64
	offsets map[int32]int64
	rows    map[int64][]model.Row // by snapshot
	needs   map[int64][]string    // likewise: the names of its files
}

func newJudge(w *world) *judge {
	return &judge{
		world: w, handle: w.table(), model: model.Table{Key: w.pipeline.Key, OrderBy: w.pipeline.OrderBy},
		offsets: map[int32]int64{}, rows: map[int64][]model.Row{}, needs: map[int64][]string{},
	}
}

func (j *judge) swap(ctx context.Context, swap func(context.Context) error) error {
	j.lock.Lock()
	defer j.lock.Unlock()
	if err := swap(ctx); err != nil {
		return err
	}
	p, _ := ctx.Value(processKey{}).(*process)
	if err := j.look(p); err != nil {
		j.fail("reading what has just landed: %v", err)
	}
	return nil
}

func (j *judge) look(by *process) error {
	view, err := j.handle.Refresh(j.t.Context())
	if err != nil || view.ID() == j.head {
		return err
	}
	state, err := view.State()
	if err != nil {
		return err
	}
	if parent := view.Snapshot.ParentSnapshotID; parent != nil && *parent != j.head {
		j.fail("a snapshot is not the child of the last")
	}
	counts, reason := snapshot.CountsOf(view.Snapshot)
	before, records := len(j.rows[j.head]), j.consume(state.Topics[topicName].Offsets)
	if by != nil {
		j.note("%s: commits %s %+v", by.name, reason, counts)
		j.count("commits: " + reason)
		records += j.land(by.batch)
	}
	want := j.model.Rows()
	j.head, j.rows[view.ID()] = view.ID(), want
	if counts.Input != records || counts.Input != counts.Inserted+counts.Updated+counts.Deleted+counts.Superseded ||
		counts.Inserted-counts.Deleted-counts.Removed != int64(len(want)-before) {
		j.fail("the counts are %+v, for %d records that take %d rows to %d", counts, records, before, len(want))
	}
	return errors.Join(j.compare(view), j.noteFiles(view, state))
}

// consume applies the records that the table has now moved past.
func (j *judge) consume(offsets map[int32]int64) (records int64) {
	for partition := range int32(partitions) {
		from, to := j.offsets[partition], offsets[partition]
		if to < from {
			j.fail("partition %d has gone back from offset %d to %d", partition, from, to)
			continue
		}
		for _, e := range j.topic.log(partition)[from:to] {
			if e.null {
				j.model.Remove(e.row)
			} else {
				j.model.Apply(e.row)
			}
		}
		j.offsets[partition], records = to, records+to-from
	}
	return records
}

func (j *judge) land(b *batch) (records int64) {
	if b == nil {
		return 0
	}
	if b.landed || b.refused {
		j.fail("a batch has landed twice, or after its job was told that it had not")
	}
	b.landed = true
	for _, row := range b.records {
		j.model.Apply(row)
	}
	for _, row := range j.model.Rows() {
		if b.records == nil && row["shard"] == model.Int(b.shard) {
			j.model.Remove(row)
		}
	}
	return int64(len(b.records))
}

// compare also finds a key that is live twice, since the model has none.
func (j *judge) compare(view *snapshot.View) error {
	got, err := Scan(j.t.Context(), view, "")
	if diff := model.Diff(got, j.rows[view.ID()]); err == nil && diff != "" {
		j.fail("snapshot %d: %s", view.Sequence(), diff)
	}
	return err
}

func (j *judge) noteFiles(view *snapshot.View, state snapshot.State) error {
	files, err := view.FileSet(j.t.Context(), nil)
	if err != nil {
		return err
	}
	names := []string{path.Base(view.Snapshot.ManifestList)}
	for _, m := range Must(view.Manifests(j.t.Context())) {
		names = append(names, path.Base(m.FilePath()))
	}
	for _, f := range slices.Concat(files.Data(), files.Deletes()) {
		names = append(names, path.Base(f.Path))
	}
	for _, t := range state.Tombstones {
		names = append(names, t.Name)
	}
	j.needs[view.ID()] = names
	return nil
}

func (j *judge) removing(location string) {
	j.lock.Lock()
	defer j.lock.Unlock()
	j.count("files removed")
	head := j.handle.Head()
	if head == nil {
		return
	}
	if location == head.MetadataLocation() || slices.ContainsFunc(head.History(), func(s *table.Snapshot) bool { return slices.Contains(j.needs[s.SnapshotID], path.Base(location)) }) {
		j.fail("%s is being removed, and a kept snapshot needs it", location)
	}
}

// audit reads every kept snapshot afresh.
func (j *judge) audit() {
	j.lock.Lock()
	defer j.lock.Unlock()
	head, err := j.table().Refresh(j.t.Context())
	if errors.Is(err, snapshot.ErrNoTable) && j.head == 0 {
		return
	} else if err != nil {
		j.fail("opening the table: %v", err)
		return
	}
	for _, s := range head.History() {
		if err := j.compare(head.Of(s)); err != nil {
			j.fail("reading kept snapshot %d: %v", s.SequenceNumber, err)
		}
	}
	if verdict, err := admin.Verify(j.t.Context(), head); err != nil || len(verdict.Faults) > 0 {
		j.fail("verify: %v %+v", err, verdict)
	}
}

func (j *judge) rowsAt(snapshotID int64) []model.Row {
	j.lock.Lock()
	defer j.lock.Unlock()
	return j.rows[snapshotID]
}

// told checks what a job was told of its batch against what happened.
func (j *judge) told(b *batch, committed bool, err error) {
	j.lock.Lock()
	defer j.lock.Unlock()
	if b.refused = !committed && !errors.Is(err, snapshot.ErrOutcomeUnknown); committed && !b.landed || b.refused && b.landed {
		j.fail("a job was told committed=%t, error=%v, and its batch has landed=%t", committed, err, b.landed)
	}
}

func (j *judge) caughtUp() bool {
	j.lock.Lock()
	defer j.lock.Unlock()
	ends := map[int32]int64{}
	for partition := range int32(partitions) {
		ends[partition] = int64(len(j.topic.log(partition)))
	}
	return maps.Equal(ends, j.offsets)
}
