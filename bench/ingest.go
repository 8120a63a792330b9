package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
	"github.com/nilas-io/nilas/snapshot"
)

// ingester returns the contender that ingests into a new local table.
func (b *bench) ingester(ctx context.Context, name string, want orders.Totals, prepare func(snapshot.Config) *exec.Cmd) contender {
	return contender{name, func() (report, error) {
		config := b.local()
		c, _, err := measure(prepare(config))
		return report{cost: c}, errors.Join(cmp.Or(err, check(ctx, config, want)), os.RemoveAll(config.Warehouse))
	}}
}

// onOneCore confines a command to one core, where the system can.
func onOneCore(command *exec.Cmd) *exec.Cmd {
	if taskset, err := exec.LookPath("taskset"); err == nil {
		command = exec.Command(taskset, append([]string{"--cpu-list", "0"}, command.Args...)...)
	}
	command.Env = append(os.Environ(), "GOMAXPROCS=1")
	return command
}

func (b *bench) ingest(ctx context.Context) error {
	g, events := orders.New(b.seed), b.size(10_000_000)
	file, err := b.generate(g, events)
	if err != nil {
		return err
	}
	often := func(c snapshot.Config) *exec.Cmd { return b.command(c, "ingest", file, everyRows(b.commitRows)) }
	contenders := []contender{
		b.ingester(ctx, fmt.Sprintf("nilas, a commit every %d", b.commitRows), g.Totals(), often),
		b.ingester(ctx, "nilas, the same on one core", g.Totals(), func(c snapshot.Config) *exec.Cmd { return onOneCore(often(c)) }),
		b.ingester(ctx, "nilas, one commit", g.Totals(), func(c snapshot.Config) *exec.Cmd { return b.command(c, "ingest", file) }),
	}
	if b.peers {
		contenders = append(contenders, contender{"DuckDB, only copying to zstd Parquet", func() (report, error) {
			r, err := askPeer("duckdb-copy", file, filepath.Join(b.folder, "copy.parquet"))
			return r, cmp.Or(err, compare(r.Totals, orders.Totals{Rows: int64(events)}))
		}})
	}
	r, err := b.race("event", int64(events), contenders...)
	if err != nil {
		return err
	}
	if ratio("speed on all cores / on one", r[1].Wall, r[0].Wall); b.peers {
		ratio("nilas's CPU / DuckDB's", r[0].CPU, r[3].CPU)
	}
	return os.Remove(file)
}

// kafka ingests from a broker inside this process, which shares the cores.
func (b *bench) kafka(ctx context.Context) error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(topicPartitions, "orders"))
	if err != nil {
		return err
	}
	defer broker.Close()
	client, err := newProducer(broker.ListenAddrs()[0])
	if err != nil {
		return err
	}
	defer client.Close()
	g, events := orders.New(b.seed), b.size(10_000_000)
	if _, err := produce(ctx, client, "orders", g, events); err != nil {
		return err
	}
	_, err = b.race("event", int64(events), b.ingester(ctx, "nilas from Kafka, a commit every second", g.Totals(), func(c snapshot.Config) *exec.Cmd {
		return b.command(c, "ingest", "--brokers", broker.ListenAddrs()[0], "--topic=orders", "--until-caught-up", "--commit-interval=1s", "--no-compaction")
	}))
	return err
}

// index measures the index's size, and what a restart pays to fill it.
func (b *bench) index(ctx context.Context) error {
	keys := b.size(20_000_000)
	for _, wide := range []bool{false, true} {
		x, hasher := index.New(wide, true), index.NewHasher()
		for i := range keys {
			k := hasher.Word(int64(i))
			if wide {
				k = hasher.Bytes(strconv.AppendInt(nil, int64(i), 10))
			}
			_, slot := x.Find(k)
			x.Put(slot, k, index.Entry{File: 1})
		}
		fmt.Printf("%d keys with versions, hashed %-5t %.1f bytes a key\n", x.Len(), wide, float64(x.Size())/float64(x.Len()))
	}
	g, config := orders.New(b.seed), b.local()
	g.UpdateShare = 0
	ingesting, err := b.load(config, g, keys, b.commitRows)
	if err != nil {
		return err
	}
	g.UpdateShare = 0.98
	r, err := b.race("key", int64(keys), contender{"a restart that loads every key", func() (report, error) {
		c, err := b.load(config, g, 1000, 0)
		return report{cost: c}, err
	}})
	if err == nil {
		fmt.Printf("ingesting them took %d ns CPU/key\n", ingesting.CPU.Nanoseconds()/int64(keys))
		ratio("loading's CPU / ingesting's", r[0].CPU, ingesting.CPU)
	}
	return cmp.Or(err, check(ctx, config, g.Totals()))
}

// s3 compares a local disk with an S3 server that is slow to answer. The server
// is in this process, and shares the cores.
func (b *bench) s3(ctx context.Context) error {
	const delay = 30 * time.Millisecond
	g, events := orders.New(b.seed), b.size(30_000_000)
	file, err := b.generate(g, events)
	if err != nil {
		return err
	}
	for name, value := range fakes3.Environment {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	for _, cut := range []string{"--commit-interval=5s", "--commit-interval=1s", everyRows(b.commitRows)} {
		ingest := func(c snapshot.Config) *exec.Cmd { return b.command(c, "ingest", file, cut) }
		r, err := b.race("event", int64(events), b.ingester(ctx, "local disk, "+cut, g.Totals(), ingest), contender{"S3 + 30 ms, " + cut, func() (report, error) {
			store := fakes3.New()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				time.Sleep(delay)
				store.ServeHTTP(w, request)
			}))
			defer server.Close()
			config := snapshot.Config{Warehouse: "s3://lake", Catalog: "sqlite:" + b.newWarehouse() + ".db", Properties: map[string]string{"s3.endpoint": server.URL}}
			c, _, err := measure(ingest(config))
			return report{cost: c}, cmp.Or(err, check(ctx, config, g.Totals()))
		}})
		if err != nil {
			return err
		}
		ratio("speed on S3 / on the local disk", r[0].Wall, r[1].Wall)
	}
	return os.Remove(file)
}
