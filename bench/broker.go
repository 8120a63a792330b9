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
	for deadline := time.Now().Add(time.Minute); k.client.Ping(ctx) != nil; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			k.stop()
			return nil, errors.New("the broker has not started")
		}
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
		event, id := g.Next(make([]byte, 0, 320))
		bytes += int64(len(event))
		client.Produce(ctx, &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, id, 10), Value: event}, sent.Promise())
	}
	return bytes, sent.Err()
}
