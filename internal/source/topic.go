package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

const adminTimeout = 15 * time.Second

// A Topic is a connection to one Kafka topic.
type Topic struct {
	Name    string
	brokers string
	client  *kgo.Client
	admin   *kadm.Client
}

// KafkaConfig says how to reach a topic.
type KafkaConfig struct {
	Brokers []string
	Topic   string
	Security
}

// Connect prepares a connection. The caller closes it.
func Connect(ctx context.Context, config KafkaConfig) (*Topic, error) {
	options, err := config.Options(ctx)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(config.Brokers...), kgo.ClientID("nilas"), kgo.DisableClientMetrics(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(250*time.Millisecond), kgo.FetchMaxBytes(4<<20), kgo.FetchMaxPartitionBytes(1<<20), kgo.MaxConcurrentFetches(4),
		kgo.MetadataMinAge(250*time.Millisecond),
	)...)
	if err != nil {
		return nil, err
	}
	return &Topic{config.Topic, strings.Join(config.Brokers, ","), client, kadm.NewClient(client)}, nil
}

// Close ends the connection.
func (t *Topic) Close() { t.client.Close() }

// explain names the topic in an error, and marks those of an outage.
func (t *Topic) explain(err error) error {
	err = fmt.Errorf("topic %s at %s: %w", t.Name, t.brokers, err)
	// A broker that dies in a handshake looks like one that wants TLS.
	if kerr.IsRetriable(err) || errors.As(err, new(*kgo.ErrFirstReadEOF)) || kgo.IsRetryableBrokerErr(err) || errors.As(err, new(*net.OpError)) || errors.Is(err, context.DeadlineExceeded) {
		return storage.Unavailable(err)
	}
	return err
}

type description struct {
	id         string // empty from a broker that has no topic IDs
	partitions []int32
	leaders    map[int32]int32
	rawID      [16]byte
}

func (t *Topic) describe(ctx context.Context) (d description, err error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.Name}}
	response, err := request.RequestWith(ctx, t.client)
	if err == nil && len(response.Topics) != 1 {
		err = kerr.UnknownTopicOrPartition
	} else if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return d, storage.Unavailable(fmt.Errorf("there is no topic %s at %s", t.Name, t.brokers))
	} else if err != nil {
		return d, t.explain(err)
	}
	topic := response.Topics[0]
	if d.rawID, d.leaders = topic.TopicID, map[int32]int32{}; d.rawID != [16]byte{} {
		d.id = kadm.TopicID(d.rawID).String()
	}
	for _, p := range topic.Partitions {
		d.partitions, d.leaders[p.Partition] = append(d.partitions, p.Partition), p.Leader
	}
	return d, nil
}

func (t *Topic) offsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	listed, err := list(ctx, t.Name)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, t.explain(err)
	}
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

// CheckPlace reports whether Find would understand a place.
func CheckPlace(place string) error {
	if _, ok := types.ParseStamp([]byte(place)); !ok && place != "earliest" && place != "latest" {
		return fmt.Errorf("%q is not earliest, latest, or a time such as 2026-03-01T12:00:00Z", place)
	}
	return nil
}

// Find returns the position at a place: earliest, latest, or a time, which is
// in UTC unless it has an offset. The latest is before any open transaction.
func (t *Topic) Find(ctx context.Context, place string) (p snapshot.TopicPosition, err error) {
	now, err := t.describe(ctx)
	if err != nil {
		return p, err
	}
	list := t.admin.ListStartOffsets
	if stamp, ok := types.ParseStamp([]byte(place)); ok {
		list = func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return t.admin.ListOffsetsAfterMilli(ctx, max(time.Unix(stamp.Seconds, stamp.Nanos).UnixMilli(), 0), topics...)
		}
	} else if place == "latest" {
		list = t.admin.ListCommittedOffsets
	}
	p.ID = now.id
	p.Offsets, err = t.offsets(ctx, list)
	return p, err
}

// afterGap returns the offset after any stretch without records that starts at offset.
func (t *Topic) afterGap(ctx context.Context, partition int32, offset int64) (int64, error) {
	now, err := t.describe(ctx)
	if err != nil {
		return 0, err
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = 1 // committed
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, TopicID: now.rawID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, t.client.Broker(int(now.leaders[partition])))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return offset, err
	}
	raw := &response.Topics[0].Partitions[0]
	fetched, after := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: t.Name, Partition: partition,
	}, raw, kgo.DefaultDecompressor(), nil)
	// An empty reply proves nothing by itself: a throttled one is empty too.
	switch {
	case fetched.Err != nil || len(fetched.Records) > 0 || response.ThrottleMillis > 0:
		return offset, fetched.Err
	case len(raw.RecordBatches) == 0:
		return raw.LastStableOffset, nil
	}
	return after, nil
}
