// Package demo runs the main job end to end against a broker of its own.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

const (
	topic           = "orders"
	eventsPerSecond = 20_000
	beat            = 50 * time.Millisecond
)

// Options say where the demo's table goes, and where it shows itself.
type Options struct {
	Catalog *snapshot.Catalog
	Config  snapshot.Config // that the catalog was opened with
	Length  time.Duration
	Out     io.Writer
	// Redraw says that Out is a terminal.
	Redraw bool
}

type demo struct {
	Options
	table           *snapshot.Table
	shop            shop
	sent, committed atomic.Int64
	drawn           int // lines
}

// Run runs the demo, and fails if the table does not end equal to its model.
func Run(ctx context.Context, options Options) error {
	d := &demo{Options: options}
	if err := d.chooseTable(ctx); err != nil {
		return err
	}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topic))
	if err != nil {
		return err
	}
	defer broker.Close()
	d.say("Sending %d order events a second to an embedded Kafka broker, one in twenty of them late, and running:\n\n"+
		"  nilas ingest %s --brokers %s --topic %s --key order_id --order-by version \\\n"+
		"      --delete-when status=%s --type 'amount=decimal(12,2)' --commit-interval 1s\n",
		eventsPerSecond, d.table.Name, broker.ListenAddrs()[0], topic, cancelled)

	group, running := errgroup.WithContext(ctx)
	stop := make(chan struct{})
	group.Go(func() error { return d.ingest(running, broker.ListenAddrs(), stop) })
	group.Go(func() error {
		defer close(stop)
		return d.produce(running, broker.ListenAddrs())
	})
	group.Go(func() error { return d.watch(running, stop) })
	if err := group.Wait(); err != nil {
		return err
	}
	return d.conclude(ctx)
}

func (d *demo) say(format string, arguments ...any) {
	_, _ = fmt.Fprintf(d.Out, format+"\n", arguments...)
}

// chooseTable finds a name that is free, so that no run harms a table.
func (d *demo) chooseTable(ctx context.Context) (err error) {
	for n := 1; ; n++ {
		name := "demo.orders"
		if n > 1 {
			name += "_" + strconv.Itoa(n)
		}
		if d.table, err = d.Catalog.Table(name); err == nil {
			_, err = d.table.Refresh(ctx)
		}
		if errors.Is(err, snapshot.ErrNoTable) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (d *demo) ingest(ctx context.Context, brokers []string, stop <-chan struct{}) error {
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	_, err := pipeline.Kafka(ctx, pipeline.Config{
		Table: d.table, Definition: writer.Definition{Key: []string{"order_id"}, OrderBy: "version"},
		Types:        map[string]*types.Field{"amount": {Kind: types.Decimal, Precision: 12, Scale: 2}},
		DeleteColumn: "status", DeleteValue: cancelled, CommitInterval: time.Second, Stop: stop, Log: quiet,
		Landed: func(r writer.Result) { d.committed.Add(r.Input) },
	}, pipeline.Stream{
		KafkaConfig: source.KafkaConfig{Brokers: brokers, Topic: topic}, StartFrom: "earliest",
		Maintain: func(ctx context.Context) { compaction.NewWorker(d.table).Schedule(ctx, d.Length/3, quiet) },
	})
	return err
}

// produce sends the events, and returns once the table has them all.
func (d *demo) produce(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	send := func(n int, next func() order) error {
		records := make([]*kgo.Record, n)
		for i := range records {
			o := next()
			records[i] = kgo.KeySliceRecord(strconv.AppendInt(nil, o.id, 10), o.json(time.Now()))
		}
		d.sent.Add(int64(n))
		return client.ProduceSync(ctx, records...).FirstErr()
	}
	for began, beats := time.Now(), time.Duration(1); err == nil && (beats == 1 || time.Since(began) < d.Length); beats++ {
		err = cmp.Or(send(int(eventsPerSecond*beat/time.Second), d.shop.next), parallel.Sleep(ctx, time.Until(began.Add(beats*beat))))
	}
	if d.shop.late += len(d.shop.delayed); err == nil {
		err = send(len(d.shop.delayed), d.shop.release)
	}
	for err == nil && d.committed.Load() < d.sent.Load() {
		err = parallel.Sleep(ctx, beat)
	}
	return err
}

func (d *demo) conclude(ctx context.Context) error {
	rows, err := d.check(ctx)
	if err != nil {
		return err
	}
	d.say("\nChecked: after %d events, %d of them late, the table's %d rows equal the model's.\n\nTry next:\n", d.sent.Load(), d.shop.late, rows)
	place := ""
	if d.Config.Warehouse != "" {
		place = " --warehouse '" + strings.ReplaceAll(d.Config.Warehouse, "'", `'\''`) + "'"
	}
	for _, command := range []string{`scan %s --where "status = 'refunded'" --limit 5`, "get %s 42 --lineage", "snapshots %s", "status %s"} {
		d.say("  nilas %s%s", fmt.Sprintf(command, d.table.Name), place)
	}
	d.say("\nIn a clone, 'go run ./cmd/nilas' stands for 'nilas'. docs/engines.md opens the table from Spark, DuckDB and PyIceberg.")
	return nil
}
