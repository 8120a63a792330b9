package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
)

// A marker is an event whose arrival is watched for.
type marker struct {
	OrderID, Version int64
	sent             time.Time
}

// fresh times events from their sending until a newly opened reader finds them,
// at a steady rate and with compaction on. The broker, the producer and the
// reader share the cores.
func (b *bench) fresh(ctx context.Context) (err error) {
	keys, g, config := b.size(20_000_000), orders.New(b.seed), b.local()
	g.InOrder, g.UpdateShare = true, 0
	if _, err := b.load(config, g, keys, keys/10); err != nil {
		return err
	}
	if _, _, err := measure(b.command(config, "compact", "--full")); err != nil {
		return err
	}
	k, err := b.startBroker(ctx)
	if err != nil {
		return err
	}
	defer k.stop()
	g.UpdateShare = 0.98
	topic, _, err := k.newTopic(ctx, g, 1000)
	if err != nil {
		return err
	}
	daemon := b.command(config, "ingest", "--brokers", k.address, "--topic", topic, "--commit-interval=1s")
	if err := daemon.Start(); err != nil {
		return err
	}
	time.Sleep(10 * time.Second) // for it to start and load the keys
	var group errgroup.Group
	var delays []time.Duration
	markers, cpu := make(chan marker, 1<<20), cpuOfProcess(daemon.Process.Pid)
	group.Go(func() error { return b.sendSteadily(ctx, k.client, topic, g, markers) })
	group.Go(func() (err error) {
		delays, err = watch(ctx, config, markers)
		return err
	})
	err = group.Wait()
	cpu = cpuOfProcess(daemon.Process.Pid) - cpu
	peak, _ := peakOf(daemon.Process.Pid)
	if err := cmp.Or(err, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait(), check(ctx, config, g.Totals())); err != nil {
		return err
	}
	slices.Sort(delays)
	at := func(percent int) time.Duration {
		return delays[(len(delays)-1)*percent/100].Round(10 * time.Millisecond)
	}
	fmt.Printf("%d events/s into %d keys for %s: median %s, p99 %s, worst %s; %.2f cores, %d MB peak\n",
		b.rate, keys, b.duration, at(50), at(99), at(100), cpu.Seconds()/b.duration.Seconds(), peak>>20)
	return nil
}

// sendSteadily dates each marker by when it was due, so that a producer which is held up hides no delay.
func (b *bench) sendSteadily(ctx context.Context, client *kgo.Client, topic string, g *orders.Generator, markers chan<- marker) error {
	const tick = 20 * time.Millisecond
	defer close(markers)
	var sent kgo.FirstErrPromise
	began, first := time.Now(), g.Events()
	for due := time.Duration(0); due < b.duration; due += tick {
		time.Sleep(time.Until(began.Add(due)))
		for last := first + int64(due.Seconds()*float64(b.rate)); g.Events() < last; {
			if id, _ := send(ctx, client, topic, g, &sent); g.Events() == last {
				markers <- marker{id, g.Events(), began.Add(due)}
			}
		}
	}
	return sent.Err()
}

// watch opens each new snapshot, and looks up the markers that it has not seen.
func watch(ctx context.Context, config snapshot.Config, markers <-chan marker) (delays []time.Duration, err error) {
	catalog, err := snapshot.OpenCatalog(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, catalog.Close()) }()
	handle, _ := catalog.Table(tableName)
	var waiting []marker
	for seen, more := int64(0), true; more || len(waiting) > 0; time.Sleep(10 * time.Millisecond) {
		select {
		case m, open := <-markers:
			if more = open; open {
				waiting = append(waiting, m)
			}
		default:
		}
		for len(markers) > 0 {
			waiting = append(waiting, <-markers)
		}
		head, err := handle.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		if len(waiting) > 0 && time.Since(waiting[0].sent) > 5*time.Minute {
			return nil, errors.New("an event has not arrived in five minutes")
		}
		if head.ID() == seen || len(waiting) == 0 {
			continue
		}
		found, err := lookUp(ctx, config, waiting)
		if seen = head.ID(); err != nil {
			return nil, err
		}
		var left []marker
		for i, m := range waiting {
			if found[i] != nil && found[i].Version >= m.Version {
				delays = append(delays, time.Since(m.sent))
			} else {
				left = append(left, m)
			}
		}
		waiting = left
	}
	return delays, nil
}

func lookUp(ctx context.Context, config snapshot.Config, markers []marker) ([]*marker, error) {
	t, err := reader.Open(ctx, tableName, reader.Options{Config: config})
	if err != nil {
		return nil, err
	}
	keys := make([][]any, len(markers))
	for i, m := range markers {
		keys[i] = []any{m.OrderID}
	}
	found, err := reader.GetMany[marker](ctx, t, keys)
	return found, errors.Join(err, t.Close())
}
