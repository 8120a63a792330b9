package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/internal/testkit/tools"
)

const topicPartitions = 8

// A broker is a real Apache Kafka on loopback, and a producer for it.
type broker struct {
	address string
	client  *kgo.Client
	topics  int
	stop    func()
}

func (b *bench) startBroker(ctx context.Context) (*broker, error) {
	folder, err := os.MkdirTemp(b.folder, "kafka-")
	if err != nil {
		return nil, err
	}
	port, newCommand, err := tools.NewBroker(folder)
	if err != nil {
		return nil, err
	}
	k, command := &broker{address: fmt.Sprint("127.0.0.1:", port)}, newCommand()
	if k.client, err = newProducer(k.address); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	k.stop = func() {
		k.client.Close()
		_ = errors.Join(command.Process.Kill(), command.Wait())
	}
	if err := await(time.Minute, func() (bool, error) { return k.client.Ping(ctx) == nil, nil }); err != nil {
		k.stop()
		return nil, fmt.Errorf("starting Kafka: %w", err)
	}
	return k, nil
}

func newProducer(address string) (*kgo.Client, error) {
	return kgo.NewClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MaxBufferedRecords(50_000), kgo.DisableClientMetrics())
}

// newTopic returns the name of a new topic that has a generator's next events.
func (k *broker) newTopic(ctx context.Context, g *orders.Generator, events int) (name string, bytes int64, err error) {
	k.topics++
	name = fmt.Sprint("orders", k.topics)
	if _, err := kadm.NewClient(k.client).CreateTopic(ctx, topicPartitions, 1, nil, name); err != nil {
		return "", 0, err
	}
	bytes, err = produce(ctx, k.client, name, g, events)
	return name, bytes, err
}

// produce sends a generator's next events, each to the partition of its order.
func produce(ctx context.Context, client *kgo.Client, topic string, g *orders.Generator, events int) (bytes int64, err error) {
	var sent kgo.FirstErrPromise
	for range events {
		_, size := send(ctx, client, topic, g, &sent)
		bytes += int64(size)
	}
	return bytes, sent.Err()
}

func send(ctx context.Context, client *kgo.Client, topic string, g *orders.Generator, sent *kgo.FirstErrPromise) (id int64, size int) {
	event, id := g.Next(make([]byte, 0, 320))
	client.Produce(ctx, &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, id, 10), Value: event}, sent.Promise())
	return id, len(event)
}

// await asks until something is done, or fails, or takes too long.
func await(patience time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if done, err := done(); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up after %s", patience)
}
