package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	topicName  = "events"
	partitions = 3
)

// An event is a record, or with a null value only the key of one.
type event struct {
	row  model.Row
	null bool
}

// A topic is Kafka's part in the world: a log that can be read from any offset.
type topic struct {
	mu   sync.Mutex
	logs [partitions][]event
}

// record returns an upsert or a delete whose version is around the time, and so often late or tied.
func (w *world) record(r *rand.Rand) (row model.Row, id int) {
	id = r.IntN(w.keys)
	return model.Row{
		"id": model.Int(id), "name": fmt.Sprint("key-", id%5), "v": model.Int(int(time.Since(w.began)/time.Second) - r.IntN(30)),
		"shard": model.Int(r.IntN(2)), "mark": model.Int(r.Int32()), model.DeleteColumn: []string{"u", "u", "u", "d"}[r.IntN(4)],
	}, id
}

func (w *world) produce(r *rand.Rand, n int) {
	w.topic.mu.Lock()
	defer w.topic.mu.Unlock()
	for range n {
		row, id := w.record(r)
		w.topic.logs[id%partitions] = append(w.topic.logs[id%partitions], event{row, r.IntN(12) == 0})
	}
}

func (t *topic) log(partition int32) []event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.logs[partition]
}

// A consumer reads the topic. Each poll takes a moment, and gives some of one partition.
type consumer struct {
	*world
	name string
	next map[int32]int64
}

func (w *world) consumer(name string) func(context.Context, snapshot.TopicPosition) (source.Source, error) {
	return func(_ context.Context, at snapshot.TopicPosition) (source.Source, error) {
		return &consumer{w, name, maps.Collect(maps.All(at.Offsets))}, nil
	}
}

func (c *consumer) Next(ctx context.Context, limit int) (*source.Chunk, error) {
	dice := c.roll(c.name, "poll")
	if err := parallel.Sleep(ctx, time.Duration(dice>>8%uint64(time.Second))+1); err != nil {
		return nil, err
	}
	chunk, partition := &source.Chunk{Name: topicName}, int32(dice%partitions)
	log := c.topic.log(partition)
	for ; c.next[partition] < int64(len(log)) && len(chunk.Records) < limit; c.next[partition]++ {
		e := log[c.next[partition]]
		record := source.Record{Key: model.Lines(model.Row{"id": e.row["id"], "name": e.row["name"]}), Offset: c.next[partition], Partition: partition}
		if !e.null {
			record.Value = model.Lines(e.row)
		}
		chunk.Records = append(chunk.Records, record)
		chunk.Reached.Topic.Offsets = map[int32]int64{partition: record.Offset + 1}
	}
	return chunk, nil
}

func (*consumer) Hold(*source.Chunk, int) (bool, error) { return true, nil }
func (*consumer) Restore(*source.Chunk) error           { return nil }
func (*consumer) Close()                                {}
