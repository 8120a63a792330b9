package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nilas-io/nilas/internal/decode"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

const (
	defaultInterval = 5 * time.Second
	longestInterval = time.Minute
)

// A run feeds one writer from one source, until either ends. Chunks are fetched
// and decoded ahead, in parallel, and taken here in order.
type run struct {
	*Config
	summary    *Summary
	writer     *writer.Writer
	source     source.Source
	rules      decode.Rules
	typing     typing
	topic      string // empty for files
	definition string

	// started is the table's state when the run began. sealed is the position
	// after the last sealed commit, and moved what has been consumed since.
	started       snapshot.State
	sealed, moved source.Position
	records       int
	lastCut       time.Time
	lastSeen      int64 // the head at the last idle moment

	landing  atomic.Int32 // sealed commits that have not landed
	interval atomic.Int64
}

func newRun(ctx context.Context, config *Config, summary *Summary) (*run, error) {
	w, err := writer.New(ctx, config.Table, config.Definition, config.Memory)
	if err != nil {
		return nil, err
	}
	r := &run{Config: config, summary: summary, writer: w, lastCut: time.Now()}
	r.interval.Store(int64(config.CommitInterval))
	if head := config.Table.Head(); head != nil {
		r.started, err = head.State()
	}
	if config.DeleteColumn == "" { // or deletes would be taken for rows
		config.DeleteColumn, config.DeleteValue, _ = strings.Cut(r.started.DeleteWhen, "=")
	}
	r.definition = config.fingerprint(w.Definition())
	r.rules = decode.Rules{Key: w.Definition().Key, DeleteColumn: config.DeleteColumn, DeleteValue: config.DeleteValue, Lineage: !config.NoLineage}
	if err = cmp.Or(err, r.startTyping()); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *run) close() { _ = r.writer.Close() }

// A job is a chunk and what a worker has made of it.
type job struct {
	chunk   *source.Chunk
	cut     bool // it completes the commit's records
	schema  *types.Field
	decoder *decode.Decoder
	survey  *decode.Survey
	// surveyed is the survey that the job's was forked from.
	surveyed *decode.Survey
	err      error
}

var decoders parallel.Pool[decode.Decoder]

func (r *run) consume(from source.Source) error {
	r.source = from
	err := r.each(r.fetch, func(j *job) error {
		r.records += len(j.chunk.Records)
		r.moved.Advance(j.chunk.Reached)
		full, err := r.take(j)
		if err != nil {
			return err
		}
		if interval := time.Duration(r.interval.Load()); j.cut || full || interval > 0 && time.Since(r.lastCut) >= interval && r.landing.Load() == 0 {
			return r.cut(false)
		}
		return nil
	})
	if err == nil {
		err = r.cut(true)
	}
	// What was sealed before a bad record still lands.
	return cmp.Or(r.writer.Wait(), err)
}

// each works on jobs in parallel, and visits them in order.
func (r *run) each(jobs func(context.Context) iter.Seq2[*job, error], visit func(*job) error) error {
	for j, err := range parallel.Stream(r.writer.Context(), 2*parallel.Cores()+2, 1, jobs, func(_ context.Context, j *job, emit func(*job) bool) error {
		err := r.source.Restore(j.chunk)
		if err == nil {
			r.work(j)
			emit(j)
		}
		return err
	}) {
		if err == nil {
			err = visit(j)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) fetch(ctx context.Context) iter.Seq2[*job, error] {
	return func(yield func(*job, error) bool) {
		for left := r.CommitRows; !r.stopped(); {
			chunk, err := r.source.Next(ctx, min(cmp.Or(left, source.ChunkRecords), source.ChunkRecords))
			if err == io.EOF { //nolint:errorlint // a broken connection wraps it
				return
			} else if err != nil {
				yield(nil, err)
				return
			}
			j := &job{chunk: chunk}
			if r.CommitRows > 0 {
				if left -= len(chunk.Records); left == 0 {
					j.cut, left = true, r.CommitRows
				}
			}
			if !yield(j, nil) {
				return
			}
		}
	}
}

func (c *Config) stopped() bool {
	select {
	case <-c.Stop:
		return true
	default:
		return false
	}
}

// write passes a decoded chunk on.
func (r *run) write(j *job) error {
	if j.err == nil && j.decoder != nil {
		j.err = r.writer.Write(&j.decoder.Changes)
	}
	if j.decoder != nil {
		decoders.Put(j.decoder)
	}
	return located(j.chunk, j.err)
}

// located adds the record's place to an error in one row.
func located(chunk *source.Chunk, err error) error {
	if fault, ok := errors.AsType[*types.RowError](err); ok {
		return fmt.Errorf("%s: %w", chunk.Place(fault.Row), err)
	}
	return err
}

// cut ends the commit in hand.
func (r *run) cut(last bool) error {
	r.lastCut = time.Now()
	if ready, err := r.finishTyping(); err != nil || !ready {
		return err
	}
	if r.records == 0 && r.moved.IsZero() {
		return r.idle(last)
	}
	var from source.Position
	from.Advance(r.sealed)
	fence := r.fence(from, r.moved)
	r.sealed.Advance(r.moved)
	r.moved, r.records = source.Position{}, 0
	r.lastSeen = 0 // a rollback to that snapshot would now move the position
	return r.seal(fence)
}

func (r *run) seal(fence writer.Fence) error {
	r.landing.Add(1)
	return r.writer.Seal(fence, func(result writer.Result) {
		defer r.landing.Add(-1)
		if r.summary.add(result); !result.Committed {
			return
		}
		if r.summary.Commits == 1 && r.DeleteColumn != "" && r.Table.Head().Schema.Lookup(r.DeleteColumn) == nil {
			r.Log.Warn("no record has had the field that --delete-when names, so none was a delete", "field", r.DeleteColumn)
		}
		r.pace(result)
		if r.Landed != nil {
			r.Landed(result)
		}
	})
}

// idle looks at the table when there is nothing to write to it. It commits only
// to take a table over, to finish a correction, or to remove the duplicates that
// another engine has added.
func (r *run) idle(last bool) error {
	if r.topic == "" || r.Table.Head() == nil {
		if last {
			return r.seal(nil)
		}
		return nil
	}
	if r.landing.Load() > 0 {
		return nil
	}
	head, err := r.Table.Refresh(r.writer.Context())
	if err != nil || head.ID() == r.lastSeen {
		return err
	}
	r.lastSeen = head.ID()
	state, err := head.State()
	if err == nil {
		err = r.check(&state, r.sealed, r.sealed)
	}
	if err == nil && state.Checked < head.Sequence() {
		err = r.seal(nil)
	}
	return err
}

// pace stretches the default interval while rewriting vectors costs more than
// writing the rows does.
func (r *run) pace(result writer.Result) {
	const noticeable = 1 << 20
	switch interval := time.Duration(r.interval.Load()); {
	case r.CommitInterval != 0 || interval == 0:
	case result.DeleteBytes > max(result.DataBytes, noticeable):
		r.interval.Store(int64(min(2*interval, longestInterval)))
	case 2*result.DeleteBytes <= max(result.DataBytes, noticeable):
		r.interval.Store(int64(max(interval/2, defaultInterval)))
	}
}
