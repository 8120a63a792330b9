package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
)

const tableName = "bench.orders"

func (b *bench) size(standard int) int { return cmp.Or(b.events, standard) }

func writeEvents(to io.Writer, g *orders.Generator, events int) error {
	out := bufio.NewWriterSize(to, 1<<20)
	for range events {
		line, _ := g.Next(out.AvailableBuffer())
		_, _ = out.Write(append(line, '\n')) // Flush reports it
	}
	return out.Flush()
}

func (b *bench) generateToStdout(context.Context) error {
	g := orders.New(b.seed)
	for _, w := range workloads {
		if w.name == b.workloads {
			g = w.generator(b.seed)
		}
	}
	return writeEvents(os.Stdout, g, b.size(1_000_000))
}

// generate writes a generator's next events to a new file.
func (b *bench) generate(g *orders.Generator, events int) (string, error) {
	file, err := os.CreateTemp(b.folder, "orders-*.jsonl")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(writeEvents(file, g, events), file.Close())
}

// command returns nilas's command for the benchmark's table.
func (b *bench) command(config snapshot.Config, verb string, arguments ...string) *exec.Cmd {
	arguments = append([]string{verb, tableName, "--warehouse", config.Warehouse, "--catalog", config.Catalog}, arguments...)
	for name, value := range config.Properties {
		arguments = append(arguments, "--catalog-property", name+"="+value)
	}
	if verb == "ingest" {
		arguments = slices.Concat(arguments, orders.Flags)
	}
	return exec.Command(b.nilas, arguments...)
}

func everyRows(n int) string { return "--commit-rows=" + strconv.Itoa(n) }

// load ingests a generator's next events into a table.
func (b *bench) load(config snapshot.Config, g *orders.Generator, events, commitRows int, flags ...string) (cost, error) {
	file, err := b.generate(g, events)
	if err != nil {
		return cost{}, err
	}
	c, _, err := measure(b.command(config, "ingest", append(flags, file, everyRows(commitRows))...))
	return c, errors.Join(err, os.Remove(file))
}

// addBatch counts a batch of orders.
func addBatch(totals *orders.Totals, batch arrow.RecordBatch) {
	column := func(name string) arrow.Array { return batch.Column(batch.Schema().FieldIndices(name)[0]) }
	ids, versions, amounts := column("order_id").(*array.Int64).Values(), column("version").(*array.Int64).Values(), column("amount").(*array.Decimal128).Values()
	for i, id := range ids {
		totals.Add(id, versions[i], int64(amounts[i].LowBits()))
	}
}

func scanTotals(ctx context.Context, config snapshot.Config, q reader.Query) (totals orders.Totals, err error) {
	table, err := reader.Open(ctx, tableName, reader.Options{Config: config})
	if err != nil {
		return totals, err
	}
	defer func() { err = errors.Join(err, table.Close()) }()
	for batch, err := range reader.Batches(ctx, table, q) {
		if err != nil {
			return totals, err
		}
		addBatch(&totals, batch)
	}
	return totals, nil
}

// check compares a table with the model.
func check(ctx context.Context, config snapshot.Config, want orders.Totals) error {
	got, err := scanTotals(ctx, config, reader.Query{Columns: []string{"order_id", "version", "amount"}})
	return cmp.Or(err, compare(got, want))
}

func compare(got, want orders.Totals) error {
	if got != want {
		return fmt.Errorf("the table has %+v, and the model %+v", got, want)
	}
	return nil
}

func (b *bench) local() snapshot.Config { return snapshot.Config{Warehouse: b.newWarehouse()} }
