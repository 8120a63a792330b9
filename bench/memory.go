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

const budget = "--memory=2GiB"

// memory ingests into a table whose keys are seven times what the index may hold.
func (b *bench) memory(ctx context.Context) error {
	keys, g, config := b.size(200_000_000), orders.New(b.seed), b.local()
	var restarts []report
	for _, size := range []int{keys / 10, keys} {
		if err := b.grow(config, g, size); err != nil {
			return err
		}
		g.UpdateShare, g.Recent = 0.5, int64(keys/200)
		r, err := b.race("event", 10_000, contender{fmt.Sprintf("a restart on %d rising keys", size), func() (report, error) {
			c, err := b.load(config, g, 10_000, 0, budget)
			return report{cost: c}, err
		}})
		if err != nil {
			return err
		}
		restarts = append(restarts, r[0])
	}
	ratio("restart time at ten times the history / before", restarts[1].Wall, restarts[0].Wall)
	ratio("its memory likewise", restarts[1].Peak, restarts[0].Peak)

	events := keys / 10
	stream := func(name string, table func() (snapshot.Config, *orders.Generator), flags ...string) contender {
		return contender{name, func() (report, error) {
			config, g := table()
			c, err := b.load(config, g, events, 0, append(flags, "--commit-interval=5s")...)
			return report{cost: c}, err
		}}
	}
	large := func(recent int) func() (snapshot.Config, *orders.Generator) {
		return func() (snapshot.Config, *orders.Generator) {
			g.Recent = int64(recent)
			return config, g
		}
	}
	r, err := b.race("event", int64(events),
		stream("a new table, with memory to spare", func() (snapshot.Config, *orders.Generator) { return b.local(), orders.New(b.seed) }),
		stream("in 2 GiB, updating recent keys", large(keys/100), budget), stream("in 2 GiB, updating any key", large(0), budget))
	if err != nil {
		return err
	}
	ratio("speed with recent keys / full speed", r[0].Wall, r[1].Wall)
	ratio("speed with any key / full speed", r[0].Wall, r[2].Wall)
	return check(ctx, config, g.Totals())
}

// grow adds new orders, in one commit, until there are so many. They go through
// a pipe, since the file would be large.
func (b *bench) grow(config snapshot.Config, g *orders.Generator, keys int) error {
	g.UpdateShare = 0
	if _, err := b.load(config, g, 1000, 0); err != nil { // which settles the columns, so that no input is held
		return err
	}
	in, out, err := os.Pipe()
	if err != nil {
		return err
	}
	written, command := make(chan error, 1), b.command(config, "ingest", "-", budget)
	go func() { written <- errors.Join(writeEvents(out, g, keys-int(g.Keys())), out.Close()) }()
	command.Stdin = in
	c, _, err := measure(command)
	fmt.Printf("grown to %d keys in one commit, with a peak of %d MB\n", keys, c.Peak>>20)
	return cmp.Or(errors.Join(err, in.Close()), <-written)
}
