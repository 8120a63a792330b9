package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/snapshot"
)

// compact rewrites the whole of one table, at two sizes.
func (b *bench) compact(ctx context.Context) error {
	var peaks []int64
	for _, events := range []int{b.size(5_000_000), 10 * b.size(5_000_000)} {
		g, config := orders.New(b.seed), b.local()
		if _, err := b.load(config, g, events, b.commitRows); err != nil {
			return err
		}
		inChild := func(name, task string) contender {
			return contender{name, undoing(ctx, config, g, func() (report, error) { return askChild(task, config.Warehouse, 0) })}
		}
		contenders := []contender{{fmt.Sprintf("nilas compact, all told, %d events", events), undoing(ctx, config, g, func() (report, error) {
			c, _, err := measure(b.command(config, "compact", "--full"))
			return report{cost: c}, err
		})}}
		if len(peaks) == 0 {
			contenders = append(contenders, inChild("nilas's rewrite, sorting", "nilas-compact"), inChild("iceberg-go RewriteDataFiles, not sorting", "iceberg-go-compact"))
		}
		racing := *b
		if len(peaks) > 0 { // for its memory, which varies little
			racing.runs = 1
		}
		r, err := racing.race("row", g.Totals().Rows, contenders...)
		if err = errors.Join(err, os.RemoveAll(config.Warehouse)); err != nil {
			return err
		}
		if peaks = append(peaks, r[0].Peak); len(r) > 1 {
			ratio("nilas's speed / iceberg-go's", r[2].Wall, r[1].Wall)
		}
	}
	ratio("peak memory at ten times the input / before", peaks[1], peaks[0])
	return nil
}

// undoing checks the table after some work on it, and then puts it back as it was.
func undoing(ctx context.Context, config snapshot.Config, g *orders.Generator, work func() (report, error)) func() (report, error) {
	return func() (report, error) {
		saved := config.Warehouse + "-saved"
		if err := os.CopyFS(saved, os.DirFS(config.Warehouse)); err != nil {
			return report{}, err
		}
		r, err := work()
		return r, errors.Join(cmp.Or(err, check(ctx, config, g.Totals())), os.RemoveAll(config.Warehouse), os.Rename(saved, config.Warehouse))
	}
}
