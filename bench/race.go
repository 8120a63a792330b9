package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	raceInterval = 5 * time.Second
	warmUpEvents = 500_000
)

// A workload is a stream of orders without deletes or late events, which Flink's Iceberg sink cannot order.
type workload struct {
	name string
	orders.Shape
	recent int64
}

var workloads = []workload{{"orders", orders.Plain, 0}, {"recent", orders.Plain, 100_000}, {"uuid", orders.UUID, 0}, {"sparse", orders.Sparse, 0}, {"days", orders.Days, 0}}

func (w workload) generator(seed uint64) *orders.Generator {
	g := orders.New(seed)
	g.InOrder, g.Shape, g.Recent = true, w.Shape, w.recent
	return g
}

// javaHeap is a little more than Flink has by default, and what Kafka Connect has.
// With a file open in each of 365 partitions, Flink runs out of that.
func (w workload) javaHeap() string {
	if w.Partition != "" {
		return "-Xmx10g"
	}
	return "-Xmx2g"
}

// A lap is one workload at one size, waiting in a topic.
type lap struct {
	workload
	topic, warmUp string
	events        int
	want          orders.Totals
}

// An arena is what all contenders share: the broker, the warehouse and the judge.
type arena struct {
	*bench
	broker    *broker
	spark     *spark
	warehouse string
	tables    int
	bars      []bar
}

// peersRace has nilas and each peer catch up on the same topic, with compaction off.
func (b *bench) peersRace(ctx context.Context) (err error) {
	a := &arena{bench: b, warehouse: b.newWarehouse()}
	catalog, err := snapshot.OpenCatalog(ctx, snapshot.Config{Warehouse: a.warehouse})
	if err != nil {
		return err
	}
	if a.broker, err = b.startBroker(ctx); errors.Join(err, catalog.Close()) != nil {
		return err
	}
	defer a.broker.stop()
	if a.spark, err = startSpark(a.warehouse); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, a.spark.stop()) }()
	sizes := []int{1_000_000, 10_000_000}
	if b.events > 0 {
		sizes = []int{b.events}
	}
	for _, w := range workloads {
		for i := 0; i < len(sizes) && chosen(b.workloads, w.name); i++ {
			if err := a.run(ctx, w, sizes[i]); err != nil {
				return err
			}
		}
	}
	if b.chart == "" {
		return nil
	}
	return writeChart(b.chart, a.bars)
}

func chosen(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}

func (a *arena) newTable() string {
	a.tables++
	return fmt.Sprint("bench.t", a.tables)
}

func (a *arena) run(ctx context.Context, w workload, events int) (err error) {
	l, g := lap{workload: w, events: events}, w.generator(a.seed)
	if l.warmUp, _, err = a.broker.newTopic(ctx, w.generator(a.seed+1), min(warmUpEvents, events)); err != nil {
		return err
	}
	var bytes int64
	if l.topic, bytes, err = a.broker.newTopic(ctx, g, events); err != nil {
		return err
	}
	l.want = g.Totals()
	fmt.Printf("\n%s: %d events of %d bytes, on %d keys\n", w.name, events, bytes/int64(events), g.Keys())

	tables := map[string]string{} // each contender's last
	var contenders []contender
	for _, entrant := range []struct {
		name string
		run  func(lap, string) (report, error)
	}{
		{"nilas", a.ours}, {"flink-iceberg", a.flinkIceberg}, {"flink-paimon", a.flinkPaimon}, {"spark-merge", a.sparkMerge},
		{"kafka-connect", func(l lap, table string) (report, error) { return a.connect(ctx, l, table) }},
	} {
		if entrant.name == "nilas" || chosen(a.against, entrant.name) {
			contenders = append(contenders, contender{entrant.name, func() (report, error) {
				tables[entrant.name] = a.newTable()
				return entrant.run(l, tables[entrant.name])
			}})
		}
	}
	r, err := a.race("event", int64(events), contenders...)
	for i := range r {
		if a.bars = append(a.bars, bar{fmt.Sprintf("%s, %gM", w.name, float64(events)/1e6), contenders[i].name, float64(events) / r[i].Wall.Seconds()}); i == 0 {
			continue
		}
		ratio("nilas's speed / "+contenders[i].name, r[i].Wall, r[0].Wall)
		ratio("nilas's memory / "+contenders[i].name, r[0].Peak, r[i].Peak)
	}
	if err != nil || tables["flink-iceberg"] == "" || w.name != workloads[0].name {
		return err
	}
	return a.compactBoth(l, r[0], r[1], tables["nilas"], tables["flink-iceberg"])
}

func (a *arena) nilasCommand(verb, table string, arguments ...string) *exec.Cmd {
	return exec.Command(a.nilas, append([]string{verb, table, "--warehouse", a.warehouse}, arguments...)...)
}

// ours gives nilas the peers' columns, and the ordering column that they go without.
func (a *arena) ours(l lap, table string) (report, error) {
	c, _, err := measure(a.nilasCommand("ingest", table, "--brokers", a.broker.address, "--topic", l.topic, "--until-caught-up", "--no-compaction", "--no-lineage",
		"--commit-interval", raceInterval.String(), "--key", l.Key, "--partition-by", l.Partition, "--order-by=version", "--type=amount=decimal(12,2)"))
	return a.judged(report{cost: c}, err, l, table)
}

func (a *arena) judged(r report, err error, l lap, table string) (report, error) {
	if err == nil {
		err = a.spark.judge(&r, table, table, l.want)
	}
	return r, err
}

func (a *arena) flinkIceberg(l lap, table string) (report, error) {
	r, err := a.flink(icebergSink, l, table)
	return a.judged(r, err, l, table)
}

func (a *arena) flinkPaimon(l lap, table string) (report, error) {
	r, err := a.flink(paimonSink, l, table)
	if err = cmp.Or(err, compare(r.Totals, l.want)); err != nil {
		return r, err
	}
	err = fs.WalkDir(os.DirFS(a.warehouse+"/paimon/"+strings.Replace(table, ".", ".db/", 1)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".parquet") {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			r.Stored += info.Size()
		}
		return err
	})
	return r, err
}

func (a *arena) sparkMerge(l lap, table string) (report, error) {
	if _, err := a.spark.merge(a.broker.address, l.warmUp, a.newTable(), l.Shape); err != nil {
		return report{}, err
	}
	r, err := a.spark.merge(a.broker.address, l.topic, table, l.Shape)
	return a.judged(r, err, l, table)
}

// compactBoth adds each side's compaction to its ingest. Flink's table is
// rewritten by Spark, which warms that up for a twin of nilas's table.
func (a *arena) compactBoth(l lap, ours, flink report, ourTable, flinkTable string) error {
	twin := a.newTable()
	if _, err := a.ours(l, twin); err != nil {
		return err
	}
	once := *a.bench
	once.runs = 1 // a table can be compacted only once
	bySpark := func(name, table string) contender {
		return contender{name, func() (report, error) {
			r, err := a.spark.rewrite(table)
			return a.judged(r, err, l, table)
		}}
	}
	r, err := once.race("row", l.want.Rows, contender{"nilas compact", func() (report, error) {
		c, _, err := measure(a.nilasCommand("compact", ourTable, "--full"))
		return a.judged(report{cost: c}, err, l, ourTable)
	}}, bySpark("Spark's rewrite of Flink's table", flinkTable), bySpark("Spark's rewrite of nilas's table", twin))
	if err == nil {
		ratio("nilas's CPU / Flink's, both with compaction", ours.CPU+r[0].CPU, flink.CPU+r[1].CPU)
		ratio("nilas's bytes / Flink's, likewise", r[0].Stored, r[1].Stored)
		ratio("nilas's compaction speed / Spark's", r[2].Wall, r[0].Wall)
	}
	return err
}
