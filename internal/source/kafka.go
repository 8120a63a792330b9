package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/snapshot"
)

// watchInterval is how often the topic is checked for new partitions and a new ID.
const watchInterval = 2 * time.Second

// Kafka is a Source of a topic's committed records. It never moves to another
// offset by itself: a position that the topic no longer has is an error.
type Kafka struct {
	*Topic
	table string // for messages
	log   *slog.Logger

	id      string
	next    map[int32]int64
	unsaid  map[int32]int64 // starting offsets that no chunk has carried yet
	until   map[int32]int64 // nil to go on for ever
	silence time.Time       // since when nothing has come

	described chan description
	stop      context.CancelFunc
	watching  sync.WaitGroup
}

// KafkaStart says where a Kafka source starts and ends.
type KafkaStart struct {
	Table string
	At    snapshot.TopicPosition
	// Stored says that the table records At already.
	Stored bool
	// UntilCaughtUp ends the source at the offsets that the topic has now.
	UntilCaughtUp bool
}

// OpenKafka starts consuming. Closing the source closes the topic.
func OpenKafka(ctx context.Context, topic *Topic, start KafkaStart, log *slog.Logger) (_ *Kafka, err error) {
	k := &Kafka{Topic: topic, table: start.Table, log: log, id: start.At.ID, next: map[int32]int64{}, unsaid: map[int32]int64{}, described: make(chan description, 1)}
	now, err := topic.describe(ctx)
	if err != nil {
		return nil, err
	}
	offsets := start.At.Offsets
	if !start.Stored {
		maps.Copy(k.unsaid, offsets)
	}
	if k.id == "" {
		k.id = now.id
	}
	if err := k.checkID(now.id); err != nil {
		return nil, err
	}
	if start.UntilCaughtUp {
		end, err := topic.Find(ctx, "latest")
		if err != nil {
			return nil, err
		}
		k.until = end.Offsets
	}
	maps.Copy(k.next, offsets)
	if err := k.checkRange(ctx); err != nil {
		return nil, err
	}
	k.consume(offsets)
	k.addPartitions(now)
	ctx, k.stop = context.WithCancel(ctx)
	k.watching.Go(func() { k.watch(ctx) })
	return k, nil
}

func (k *Kafka) consume(offsets map[int32]int64) {
	at := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		at[partition] = kgo.NewOffset().At(offset)
	}
	k.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{k.Name: at})
}

// addPartitions reads new partitions from their very start, so that records
// which they have already lost are noticed.
func (k *Kafka) addPartitions(now description) {
	added := map[int32]int64{}
	for _, partition := range now.partitions {
		if _, known := k.next[partition]; !known {
			added[partition], k.next[partition], k.unsaid[partition] = 0, 0, 0
		}
	}
	if len(added) > 0 {
		k.consume(added)
	}
}

func (k *Kafka) watch(ctx context.Context) {
	for parallel.Sleep(ctx, watchInterval) == nil {
		now, err := k.describe(ctx)
		if err != nil && ctx.Err() == nil {
			k.log.Warn("waiting for Kafka", "error", err)
		} else if err == nil {
			select {
			case k.described <- now:
			default:
			}
		}
	}
}

func (k *Kafka) wayOn(to string) string {
	return fmt.Sprintf("nilas offsets %s --brokers %s --topic %s %s", k.table, k.brokers, k.Name, to)
}

func (k *Kafka) checkID(id string) error {
	if id == "" || id == k.id {
		return nil
	}
	return fmt.Errorf("topic %s has been deleted and created again (its ID was %s and is %s), so the table's offsets mean nothing in it; to read the new topic from its start, run: %s",
		k.Name, k.id, id, k.wayOn("--to earliest"))
}

// checkRange reports a position that the topic does not have.
func (k *Kafka) checkRange(ctx context.Context) error {
	first, err := k.Find(ctx, "earliest")
	if err != nil {
		return err
	}
	if err := k.checkID(first.ID); err != nil {
		return err
	}
	end, err := k.offsets(ctx, k.admin.ListEndOffsets)
	if err != nil {
		return err
	}
	var faults []error
	skips := ""
	for _, partition := range slices.Sorted(maps.Keys(k.next)) {
		switch next := k.next[partition]; {
		case next < first.Offsets[partition]:
			faults = append(faults, fmt.Errorf("topic %s partition %d has lost offsets %d to %d, which the table has not read",
				k.Name, partition, next, first.Offsets[partition]-1))
			skips += fmt.Sprintf(" --set %d=%d", partition, first.Offsets[partition])
		case next > end[partition]:
			faults = append(faults, fmt.Errorf("topic %s partition %d ends at offset %d, before the table's %d: it has been truncated or created again",
				k.Name, partition, end[partition], next))
			skips += fmt.Sprintf(" --set %d=%d", partition, end[partition])
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%w\nto go on without them, run: %s", errors.Join(faults...), k.wayOn(skips[1:]))
}

// Next implements Source.
func (k *Kafka) Next(ctx context.Context, limit int) (*Chunk, error) {
	select {
	case now := <-k.described:
		if err := k.checkID(now.id); err != nil {
			return nil, err
		}
		k.addPartitions(now)
	default:
	}
	if k.until != nil && len(k.behind()) == 0 {
		return nil, io.EOF
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	fetches := k.client.PollRecords(brief, limit)
	cancel()
	c, reached := newChunk(k.Name), map[int32]int64{}
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			if topic.TopicID != [16]byte{} {
				if err := k.checkID(kadm.TopicID(topic.TopicID).String()); err != nil {
					return nil, err
				}
			}
			for _, p := range topic.Partitions {
				if err := k.fetchError(ctx, p); err != nil {
					return nil, err
				}
				take(c, p, reached)
			}
		}
	}
	if len(reached) > 0 || k.silence.IsZero() {
		k.silence = time.Now()
	} else if k.until != nil && time.Since(k.silence) > time.Second {
		k.silence = time.Now()
		k.skipGaps(ctx, reached)
	}
	if maps.Copy(k.next, reached); len(reached) > 0 {
		maps.Copy(k.unsaid, reached)
		c.Reached.Topic, k.unsaid = snapshot.TopicPosition{ID: k.id, Offsets: k.unsaid}, map[int32]int64{}
	}
	return c, nil
}

func take(c *Chunk, p kgo.FetchPartition, reached map[int32]int64) {
	for _, r := range p.Records {
		if !r.Attrs.IsControl() { // a transaction's marker only moves the position
			c.Records = append(c.Records, Record{Key: r.Key, Value: r.Value, Offset: r.Offset, Partition: p.Partition})
			c.Bytes += len(r.Key) + len(r.Value) + 64
		}
	}
	if len(p.Records) > 0 {
		reached[p.Partition] = p.Records[len(p.Records)-1].Offset + 1
	}
}

func (k *Kafka) fetchError(ctx context.Context, p kgo.FetchPartition) error {
	var loss *kgo.ErrDataLoss
	switch err := p.Err; {
	case err == nil || errors.Is(err, context.DeadlineExceeded):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, &loss):
		return fmt.Errorf("topic %s partition %d has been truncated to offset %d after nilas read up to %d; to go on from there, run: %s",
			k.Name, loss.Partition, loss.ResetTo, loss.ConsumedTo, k.wayOn(fmt.Sprintf("--set %d=%d", loss.Partition, loss.ResetTo)))
	case errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition):
		if explained := k.checkRange(ctx); explained != nil {
			return explained
		}
		return storage.Unavailable(fmt.Errorf("topic %s partition %d: %w", k.Name, p.Partition, err))
	default:
		return k.explain(err)
	}
}

func (k *Kafka) behind() (partitions []int32) {
	for partition, end := range k.until {
		if k.next[partition] < end {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

// skipGaps steps over the end of a partition that compaction has emptied, of
// which the consumer says nothing.
func (k *Kafka) skipGaps(ctx context.Context, reached map[int32]int64) {
	for _, partition := range k.behind() {
		if after, err := k.afterGap(ctx, partition, k.next[partition]); err == nil && after > k.next[partition] {
			reached[partition] = after
		}
	}
}

// Hold implements Source. A stream can commit at any point, so it never spills.
func (k *Kafka) Hold(_ *Chunk, held int) (more bool, err error) { return held < holdBytes/4, nil }

// Restore implements Source.
func (k *Kafka) Restore(*Chunk) error { return nil }

// Close implements Source.
func (k *Kafka) Close() {
	k.stop()
	k.watching.Wait()
	k.Topic.Close()
}
