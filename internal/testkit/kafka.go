package testkit

import (
	"cmp"
	"context"
	"hash/crc32"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

// A Topic is a Kafka topic to send test records to.
type Topic struct {
	T testing.TB
	source.KafkaConfig
	Partitions int
	Client     *kgo.Client
	Admin      *kadm.Client
	// Fake is nil for a real broker.
	Fake *kfake.Cluster
}

// FakeTopic starts a broker in this process, on loopback.
func FakeTopic(t testing.TB, partitions int) *Topic {
	cluster := Must(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(cluster.Close)
	topic := NewTopic(t, cluster.ListenAddrs(), "events", partitions)
	topic.Fake = cluster
	return topic
}

// NewTopic creates a topic.
func NewTopic(t testing.TB, brokers []string, name string, partitions int) *Topic {
	topic := &Topic{T: t, KafkaConfig: source.KafkaConfig{Brokers: brokers, Topic: name}, Partitions: partitions}
	topic.Create()
	return topic
}

// Connect returns another producer.
func (t *Topic) Connect(options ...kgo.Opt) *kgo.Client {
	client := Must(kgo.NewClient(append(options, kgo.SeedBrokers(t.Brokers...), kgo.DefaultProduceTopic(t.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond), kgo.DisableClientMetrics())...))
	t.T.Cleanup(client.Close)
	return client
}

// Create makes the topic, and a new producer for it.
func (t *Topic) Create() {
	t.Client = t.Connect()
	t.Admin = kadm.NewClient(t.Client)
	Eventually(t.T, "the topic is created", func() bool {
		_, err := t.Admin.CreateTopic(t.T.Context(), int32(t.Partitions), 1, nil, t.Topic)
		return err == nil
	})
}

// Produce sends records.
func (t *Topic) Produce(records ...*kgo.Record) {
	t.T.Helper()
	Check(t.T, t.Client.ProduceSync(t.T.Context(), records...).FirstErr())
}

// SendText sends values to one partition.
func (t *Topic) SendText(partition int32, values ...string) {
	t.T.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	t.Produce(records...)
}

// Record returns a row as a record in the partition of its key.
func (t *Topic) Record(key []string, row model.Row) *kgo.Record {
	own := model.Row{}
	for _, name := range key {
		own[name] = row[name]
	}
	r := &kgo.Record{Key: model.Lines(own), Value: model.Lines(row)}
	r.Partition = int32(crc32.ChecksumIEEE(r.Key) % uint32(t.Partitions))
	return r
}

// Play sends a history's next records, a few of them null, and applies them to its model.
func (t *Topic) Play(h *model.History, n int) {
	t.T.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		if h.Random.IntN(12) > 0 {
			records[i] = t.Record(h.Key, h.Batch(1)[0])
			continue
		}
		key := h.RandomKey()
		h.Remove(key)
		records[i] = t.Record(h.Key, key)
		records[i].Value = nil
	}
	t.Produce(records...)
}

// End returns the sum of the partitions' end offsets.
func (t *Topic) End() (sum int64) {
	Must(t.Admin.ListEndOffsets(t.T.Context(), t.Topic)).Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum
}

// Position returns the sum of the table's offsets, or 0 if it cannot be read.
func (l *Lake) Position() (sum int64) {
	catalog, err := snapshot.OpenCatalog(l.T.Context(), l.Config)
	if err != nil {
		return 0
	}
	defer func() { Check(l.T, catalog.Close()) }()
	if head, err := catalog.Load(l.T.Context(), l.Name); err == nil {
		state, _ := head.State()
		for _, o := range admin.Offsets(state) {
			sum += o.Offset
		}
	}
	return sum
}

// Reaches waits until the table has all of a topic.
func (l *Lake) Reaches(topic *Topic) {
	l.T.Helper()
	end := topic.End()
	Eventually(l.T, "the table has caught up", func() bool { return l.Position() == end })
}

// CatchUp ingests a topic to its present end.
func (l *Lake) CatchUp(topic *Topic) (pipeline.Summary, error) {
	config := l.Pipeline
	config.Table = l.Table()
	ctx, cancel := context.WithTimeout(l.T.Context(), time.Minute)
	defer cancel()
	return pipeline.Kafka(ctx, config, pipeline.Stream{KafkaConfig: topic.KafkaConfig, StartFrom: "earliest", UntilCaughtUp: true})
}

// A Daemon follows a topic in the background.
type Daemon struct {
	// Stop asks it to stop, and then does as Wait.
	Stop func() (pipeline.Summary, error)
	// Wait returns its result.
	Wait func() (pipeline.Summary, error)
}

// Follow starts a daemon that commits often.
func (l *Lake) Follow(topic *Topic) Daemon {
	config, stop, done := l.Pipeline, make(chan struct{}), make(chan struct{})
	config.Table, config.Stop, config.CommitInterval = l.Table(), stop, cmp.Or(config.CommitInterval, 50*time.Millisecond)
	var summary pipeline.Summary
	var err error
	go func() {
		defer close(done)
		summary, err = pipeline.Kafka(l.T.Context(), config, pipeline.Stream{KafkaConfig: topic.KafkaConfig, StartFrom: "earliest"})
	}()
	wait := func() (pipeline.Summary, error) {
		select {
		case <-done:
			return summary, err
		case <-time.After(time.Minute):
			panic("the daemon has not stopped")
		}
	}
	l.T.Cleanup(func() { _, _ = wait() })
	return Daemon{sync.OnceValues(func() (pipeline.Summary, error) { close(stop); return wait() }), wait}
}

// Eventually waits for something to become true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
