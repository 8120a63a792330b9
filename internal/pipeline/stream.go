package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// Stream describes a run over a topic.
type Stream struct {
	source.KafkaConfig
	// StartFrom is where a table that has no position in the topic starts.
	StartFrom     string
	UntilCaughtUp bool
	// Maintain, if set, runs beside the stream until its context ends.
	Maintain func(context.Context)
	// Open, if set, stands in for Kafka. It is given the position that the table has.
	Open func(context.Context, snapshot.TopicPosition) (source.Source, error)
}

// Kafka follows a topic until it is stopped or has caught up. The table is its
// only state, so its answer to an outage, a rollback or a rival is the same:
// drop what is in hand, and start again from the table.
func Kafka(ctx context.Context, config Config, stream Stream) (summary Summary, err error) {
	if stream.Maintain != nil {
		var maintaining sync.WaitGroup
		defer maintaining.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		maintaining.Go(func() { stream.Maintain(ctx) })
	}
	d := &daemon{Config: &config, Stream: stream, summary: &summary}
	if d.Open == nil {
		d.Open = d.openKafka
	}
	for failures := 1; ; failures++ {
		commits := summary.Commits
		err := d.follow(ctx)
		if summary.Commits > commits {
			failures = 1
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return summary, err
		case errors.Is(err, errPaused):
			if !d.saidPaused {
				config.Log.Info("paused; nilas resume carries on", "table", config.Table.Name)
			}
			d.saidPaused, d.connected, failures = true, true, 1
		case errors.Is(err, errFenced) || errors.Is(err, writer.ErrOvertaken):
			config.Log.Warn("starting again from the table's position", "cause", err)
		case errors.Is(err, storage.ErrUnavailable) && d.connected: // at the start, it is more likely a wrong address
			config.Log.Warn("waiting out a failure", "error", err)
		default:
			return summary, err
		}
		select {
		case <-time.After(parallel.Backoff(failures, 500*time.Millisecond, 15*time.Second)):
		case <-config.Stop:
			return summary, nil
		case <-ctx.Done():
			return summary, context.Cause(ctx)
		}
	}
}

var errPaused = errors.New("paused")

type daemon struct {
	*Config
	Stream
	summary               *Summary
	connected, saidPaused bool
	// first is where the first run started, should it end before it commits.
	first snapshot.TopicPosition
}

func (d *daemon) follow(ctx context.Context) error {
	r, err := newRun(ctx, d.Config, d.summary)
	if err != nil {
		return err
	}
	defer r.close()
	if r.started.Paused {
		return errPaused
	}
	d.saidPaused, r.topic = false, d.Topic
	if d.CommitRows == 0 || !d.UntilCaughtUp {
		r.interval.Store(int64(cmp.Or(d.CommitInterval, defaultInterval)))
	}
	stored := r.started.Topics[d.Topic]
	r.sealed.Advance(source.Position{Topic: stored})
	records, err := d.Open(ctx, stored)
	if err != nil {
		return err
	}
	defer records.Close()
	d.connected = true
	d.Log.Info("following", "topic", d.Topic, "table", d.Table.Name)
	return r.consume(records)
}

func (d *daemon) openKafka(ctx context.Context, stored snapshot.TopicPosition) (_ source.Source, err error) {
	topic, err := source.Connect(ctx, d.KafkaConfig)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			topic.Close()
		}
	}()
	start := source.KafkaStart{Table: d.Table.Name, At: stored, Stored: len(stored.Offsets) > 0, UntilCaughtUp: d.UntilCaughtUp}
	if !start.Stored {
		if len(d.first.Offsets) == 0 {
			if d.first, err = topic.Find(ctx, d.StartFrom); err != nil {
				return nil, err
			}
		}
		start.At = d.first
	}
	return source.OpenKafka(ctx, topic, start, d.Log)
}
