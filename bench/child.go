package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	icecompaction "github.com/apache/iceberg-go/table/compaction"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
)

// Work in Go libraries runs in a child of this program, to have its memory to itself.
const childCommand = "child"

func askChild(task, warehouse string, keys int64) (report, error) {
	return ask(exec.Command(os.Args[0], childCommand, task, warehouse, strconv.FormatInt(keys, 10)))
}

type child struct {
	report
	config snapshot.Config
	keys   int64
}

func runChild(ctx context.Context, arguments []string) (err error) {
	c := &child{config: snapshot.Config{Warehouse: arguments[1]}}
	if c.keys, err = strconv.ParseInt(arguments[2], 10, 64); err != nil {
		return err
	}
	task := map[string]func(context.Context) error{
		"nilas-scan": c.scan, "nilas-rows": c.rows, "nilas-get": c.get, "nilas-compact": c.compact,
		"iceberg-go-scan": c.peerScan, "iceberg-go-get": c.peerGet, "iceberg-go-compact": c.peerCompact,
	}[arguments[0]]
	if c.cost, err = timed(func() error { return task(ctx) }); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(c.report)
}

func (c *child) scan(ctx context.Context) (err error) {
	c.Totals, err = scanTotals(ctx, c.config, reader.Query{})
	return err
}

type order struct {
	OrderID, Version, CustomerID, Quantity           int64
	Status, Currency, Country, Shop, Email, Tracking string
	Amount                                           float64
	UpdatedAt                                        time.Time
}

func (c *child) add(o *order) { c.Totals.Add(o.OrderID, o.Version, int64(o.Amount*100+0.5)) }

func (c *child) withTable(ctx context.Context, use func(*reader.Table) error) error {
	t, err := reader.Open(ctx, tableName, reader.Options{Config: c.config})
	if err != nil {
		return err
	}
	return errors.Join(use(t), t.Close())
}

func (c *child) rows(ctx context.Context) error {
	return c.withTable(ctx, func(t *reader.Table) error {
		for o, err := range reader.Rows[order](ctx, t, reader.Query{}) {
			if err != nil {
				return err
			}
			c.add(&o)
		}
		return nil
	})
}

// checkedLookups are the keys that every engine looks up, and whose rows must agree.
const checkedLookups = 15

func checkedKey(i, keys int64) int64 { return (i*2_654_435_761 + 12_345) % keys }

// timeLookups looks up random keys to get warm, then the checked keys and more random ones.
func (c *child) timeLookups(warm, more int, get func(key int64, checked bool) error) error {
	var times []time.Duration
	for i := -warm; i < checkedLookups+more; i++ {
		key, checked := rand.Int64N(c.keys), i >= 0 && i < checkedLookups
		if checked {
			key = checkedKey(int64(i), c.keys)
		}
		began := time.Now()
		if err := get(key, checked); err != nil {
			return err
		}
		if i >= 0 {
			times = append(times, time.Since(began))
		}
	}
	slices.Sort(times)
	c.Median, c.P99 = times[len(times)/2], times[len(times)*99/100]
	return nil
}

func (c *child) get(ctx context.Context) error {
	return c.withTable(ctx, func(t *reader.Table) error {
		return c.timeLookups(3000, 3000, func(key int64, checked bool) error {
			o, err := reader.Get[order](ctx, t, key)
			if o != nil && checked {
				c.add(o)
			}
			return err
		})
	})
}

func (c *child) compact(ctx context.Context) error {
	catalog, err := snapshot.OpenCatalog(ctx, c.config)
	if err != nil {
		return err
	}
	t, err := catalog.Table(tableName)
	if err == nil {
		_, err = compaction.NewWorker(t).Compact(ctx, true)
	}
	return errors.Join(err, catalog.Close())
}

func (c *child) peerTable(ctx context.Context) (*table.Table, error) {
	db, err := sql.Open("sqlite", c.config.Warehouse+"/catalog.db")
	if err != nil {
		return nil, err
	}
	catalog, err := sqlcatalog.NewCatalog("nilas", db, sqlcatalog.SQLite, nil)
	if err != nil {
		return nil, err
	}
	return catalog.LoadTable(ctx, strings.Split(tableName, "."))
}

func (c *child) peerRead(ctx context.Context, t *table.Table, filter iceberg.BooleanExpression, count bool) error {
	var columns []string
	for _, f := range t.Schema().Fields() {
		if !strings.HasPrefix(f.Name, "_source") {
			columns = append(columns, f.Name)
		}
	}
	_, batches, err := t.Scan(table.WithSelectedFields(columns...), table.WithRowFilter(filter)).ToArrowRecords(ctx)
	if err != nil {
		return err
	}
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if count {
			addBatch(&c.Totals, batch)
		}
		batch.Release()
	}
	return nil
}

func (c *child) peerScan(ctx context.Context) error {
	t, err := c.peerTable(ctx)
	if err != nil {
		return err
	}
	return c.peerRead(ctx, t, iceberg.AlwaysTrue{}, true)
}

func (c *child) peerGet(ctx context.Context) error {
	t, err := c.peerTable(ctx)
	if err != nil {
		return err
	}
	return c.timeLookups(2, 0, func(key int64, checked bool) error {
		return c.peerRead(ctx, t, iceberg.EqualTo(iceberg.Reference("order_id"), key), checked)
	})
}

func (c *child) peerCompact(ctx context.Context) error {
	t, err := c.peerTable(ctx)
	if err != nil {
		return err
	}
	config := icecompaction.DefaultConfig()
	plan, err := icecompaction.Analyze(ctx, t, config)
	if err != nil {
		return err
	}
	if plan.SkippedFiles > 0 {
		return fmt.Errorf("iceberg-go would leave %d files out, and so do less", plan.SkippedFiles)
	}
	var groups []table.CompactionTaskGroup
	for _, g := range plan.Groups {
		groups = append(groups, table.CompactionTaskGroup{PartitionKey: g.PartitionKey, Tasks: g.Tasks, TotalSizeBytes: g.TotalSizeBytes})
	}
	transaction := t.NewTransaction()
	if _, err := transaction.RewriteDataFiles(ctx, groups, table.RewriteDataFilesOptions{}); err != nil {
		return err
	}
	_, err = transaction.Commit(ctx)
	return err
}
