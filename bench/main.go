// Command bench measures nilas, and other engines on the same work in the same run.
//
//	go run ./bench [flags] SCENARIO...
//
// Each result is checked against the workload's model before its time counts.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/testkit/tools"
)

// A bench is one run's settings and scratch space.
type bench struct {
	events, commitRows, runs int
	seed                     uint64
	peers                    bool
	rate                     int
	duration                 time.Duration
	chart                    string
	workloads, against       string

	folder, nilas string
	warehouses    int
}

var scenarios = map[string]func(*bench, context.Context) error{
	"generate": (*bench).generateToStdout,
	"peers":    (*bench).peersRace,
	"fresh":    (*bench).fresh,
	"ingest":   (*bench).ingest,
	"kafka":    (*bench).kafka,
	"index":    (*bench).index,
	"memory":   (*bench).memory,
	"s3":       (*bench).s3,
	"compact":  (*bench).compact,
	"read":     (*bench).read,
	"metadata": (*bench).metadata,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == childCommand {
		if err := runChild(context.Background(), os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	var b bench
	flag.IntVar(&b.events, "events", 0, "events in the workload (default: each scenario's own)")
	flag.IntVar(&b.commitRows, "commit-rows", 100_000, "events in a commit")
	flag.IntVar(&b.runs, "runs", 3, "times to repeat each measurement, of which the median is shown")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the workload")
	flag.BoolVar(&b.peers, "peers", true, "also run DuckDB and PyIceberg, installing them if need be")
	flag.StringVar(&b.workloads, "workloads", "", "only these of orders, recent, uuid, sparse and days")
	flag.StringVar(&b.against, "against", "", "only these of flink-iceberg, flink-paimon, spark-merge and kafka-connect")
	flag.StringVar(&b.chart, "chart", "", "SVG file to draw the peers' speeds in")
	flag.IntVar(&b.rate, "rate", 200_000, "events a second in the fresh scenario")
	flag.DurationVar(&b.duration, "duration", 10*time.Minute, "how long that lasts")
	flag.Usage = func() {
		log.Printf("usage: go run ./bench [flags] SCENARIO...\nscenarios: %s (default peers)", strings.Join(slices.Sorted(maps.Keys(scenarios)), ", "))
		flag.PrintDefaults()
	}
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"peers"}
	}
	if slices.ContainsFunc(names, func(name string) bool { return scenarios[name] == nil }) {
		flag.Usage()
		os.Exit(2)
	}
	if err := b.run(context.Background(), names); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(ctx context.Context, names []string) (err error) {
	if b.folder, err = os.MkdirTemp("", "nilas-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.folder)) }()
	if b.nilas, err = tools.Build(b.folder); err != nil {
		return err
	}
	for _, name := range names {
		log.Printf("\n== %s, on %d cores", name, cores())
		if err := scenarios[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// newWarehouse returns an unused folder.
func (b *bench) newWarehouse() string {
	b.warehouses++
	return fmt.Sprintf("%s/warehouse-%d", b.folder, b.warehouses)
}
