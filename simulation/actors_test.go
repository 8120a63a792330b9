package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// A program is what a process does, as its command does it.
type program func(w *world, p *process, r *rand.Rand) error

// run runs a program once, and fails if it ends in a way that nothing accounts for.
func (w *world) run(name string, main program) error {
	p := w.spawn(name)
	err := main(w, p, w.random(name))
	// A job that outlasts the grace period may find its snapshot's files gone. It changes nothing then.
	outlived := time.Since(p.began) >= grace && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, snapshot.ErrTooOld) || errors.Is(err, writer.ErrOvertaken))
	switch {
	case err == nil:
		w.note("%s: done", name)
	case p.ctx.Err() != nil:
	case errors.Is(err, storage.ErrUnavailable) || outlived && !errors.Is(err, errDaemon):
		w.note("%s: gives up", name)
	default:
		w.fail("%s: %v", name, err)
	}
	p.crash(errCrashed)
	return err
}

var errDaemon = errors.New("the daemon has stopped")

func (w *world) config() pipeline.Config {
	config := w.pipeline
	config.Table = w.table()
	return config
}

// daemon follows the topic until it crashes. Half of them compact as they go.
func daemon(w *world, p *process, r *rand.Rand) error {
	config, stream := w.config(), pipeline.Stream{KafkaConfig: source.KafkaConfig{Topic: topicName}, Open: w.consumer(p.name)}
	config.CommitInterval, config.CommitRows = time.Duration(2+r.IntN(4))*time.Second, []int{0, 0, 9}[r.IntN(3)]
	if r.IntN(2) == 0 {
		stream.Maintain = func(ctx context.Context) {
			compaction.NewWorker(config.Table).Schedule(ctx, 20*time.Second, config.Log)
		}
	}
	_, err := pipeline.Kafka(p.ctx, config, stream)
	return errors.Join(errDaemon, err)
}

// catchUp is a daemon that stops once the table has the whole topic.
func catchUp(w *world, p *process, _ *rand.Rand) error {
	config, stop := w.config(), make(chan struct{})
	config.Stop, config.CommitInterval = stop, 5*time.Second
	w.background.Go(func() {
		defer close(stop)
		for !w.judge.caughtUp() && p.ctx.Err() == nil {
			p.sleep(time.Second)
		}
	})
	_, err := pipeline.Kafka(p.ctx, config, pipeline.Stream{KafkaConfig: source.KafkaConfig{Topic: topicName}, Open: w.consumer(p.name)})
	return err
}

func load(w *world, p *process, r *rand.Rand) error {
	p.batch = new(batch)
	for range 1 + r.IntN(30) {
		row, _ := w.record(r)
		p.batch.records = append(p.batch.records, row)
	}
	summary, err := pipeline.Files(p.ctx, w.config(), pipeline.Load{Names: []string{"-"}, Stdin: bytes.NewReader(model.Lines(p.batch.records...))})
	w.told(p, summary.Commits > 0, err)
	return err
}

func deleteShard(w *world, p *process, r *rand.Rand) error {
	p.batch = &batch{shard: r.IntN(2)}
	out, err := writer.New(p.ctx, w.table(), writer.Definition{}, w.pipeline.Memory)
	if err != nil {
		return err
	}
	var result writer.Result
	if err = out.DeleteWhere(fmt.Sprint("shard = ", p.batch.shard)); err == nil {
		result, err = out.Commit()
	}
	w.told(p, result.Committed, err)
	return errors.Join(err, out.Close())
}

func (w *world) told(p *process, committed bool, err error) {
	if p.ctx.Err() == nil { // nobody hears a process that has crashed
		w.judge.told(p.batch, committed, err)
	}
}

func job(w *world, p *process, r *rand.Rand) error {
	return []program{load, load, load, deleteShard}[r.IntN(4)](w, p, r)
}

func compact(w *world, p *process, r *rand.Rand) error {
	table := w.table()
	_, err := admin.Maintain(p.ctx, table, compaction.NewWorker(table), r.IntN(2) == 0, snapshot.CleanOptions{})
	return err
}

func compactFully(w *world, p *process, _ *rand.Rand) error {
	_, err := compaction.NewWorker(w.table()).Compact(p.ctx, true)
	return err
}

func clean(w *world, p *process, _ *rand.Rand) error {
	table := w.table()
	_, err := table.Refresh(p.ctx)
	if err == nil {
		_, err = table.Committer().Clean(p.ctx, snapshot.CleanOptions{})
	}
	return err
}

// read takes most of the grace period over one snapshot.
func read(w *world, p *process, r *rand.Rand) error {
	view, err := w.table().Refresh(p.ctx)
	if err != nil {
		return err
	}
	p.sleep(grace - time.Duration(r.Int64N(int64(grace/2))))
	got, err := Scan(p.ctx, view, "")
	if diff := model.Diff(got, w.judge.rowsAt(view.ID())); err == nil && diff != "" {
		w.fail("%s: %s", p.name, diff)
	}
	return err
}
