package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/snapshot"
)

// A subject is a table to read, and its model.
type subject struct {
	config snapshot.Config
	*orders.Generator
}

// steadyTable ingests about so many orders, and then goes on updating them with
// a default compaction after each round. It ends with nearly 23% of the rows dead,
// which is the worst that a daemon lets it get.
func (b *bench) steadyTable(rows int) (subject, error) {
	s := subject{b.local(), orders.New(b.seed)}
	s.UpdateShare = 0
	_, err := b.load(s.config, s.Generator, rows, rows/20)
	s.UpdateShare = 0.96
	for round := 0; round < 4 && err == nil; round++ {
		if _, _, err = measure(b.command(s.config, "compact")); err == nil {
			_, err = b.load(s.config, s.Generator, rows/12, rows/12/15+1)
		}
	}
	return s, err
}

func (s subject) ours(name, task string) contender {
	return contender{name, func() (report, error) {
		r, err := askChild(task, s.config.Warehouse, s.Keys())
		return r, cmp.Or(err, s.agree(r))
	}}
}

func (s subject) peer(name, task string) contender {
	return contender{name, func() (report, error) {
		r, err := askPeer(task, s.config.Warehouse, strconv.FormatInt(s.Keys(), 10))
		return r, cmp.Or(err, s.agree(r))
	}}
}

func (s subject) agree(r report) error {
	if r.Median == 0 {
		return compare(r.Totals, s.Totals())
	}
	var want orders.Totals
	for i := range int64(checkedLookups) {
		s.AddOrder(&want, checkedKey(i, s.Keys()))
	}
	return compare(r.Totals, want)
}

func (b *bench) read(context.Context) error {
	rows := b.size(20_000_000)
	s, err := b.steadyTable(rows)
	if err != nil {
		return err
	}
	_, status, err := measure(b.command(s.config, "status"))
	if err != nil {
		return err
	}
	fmt.Printf("%.60s...\n", status)
	scans := []contender{s.ours("nilas to Arrow", "nilas-scan"), s.ours("nilas to structs", "nilas-rows"), s.ours("iceberg-go to Arrow", "iceberg-go-scan")}
	gets := []contender{s.ours("nilas Get", "nilas-get"), s.ours("iceberg-go lookup", "iceberg-go-get")}
	if b.peers {
		scans = append(scans, s.peer("PyIceberg to Arrow", "pyiceberg-scan"), s.peer("DuckDB to Arrow", "duckdb-scan"))
		gets = append(gets, s.peer("DuckDB lookup", "duckdb-get"))
	}
	scanned, err := b.race("row", s.Totals().Rows, scans...)
	if err != nil {
		return err
	}
	for i := 2; i < len(scans); i++ {
		ratio("nilas's speed / "+scans[i].name, scanned[i].Wall, scanned[0].Wall)
	}
	got, err := b.race("lookup", 1, gets...)
	if err != nil {
		return err
	}
	for i := 1; i < len(gets); i++ {
		ratio("nilas's speed / "+gets[i].name, got[i].Median, got[0].Median)
	}
	return b.readVariants(s, rows, scanned[0], got[0])
}

func (b *bench) readVariants(s subject, rows int, scanned, got report) error {
	small, err := b.steadyTable(rows / 10)
	if err != nil {
		return err
	}
	if _, _, err := measure(b.command(s.config, "compact", "--full")); err != nil {
		return err
	}
	r, err := b.race("row", s.Totals().Rows, s.ours("nilas to Arrow, fully compacted", "nilas-scan"),
		s.ours("nilas Get, fully compacted", "nilas-get"), small.ours("nilas Get, a tenth the size", "nilas-get"))
	if err != nil {
		return err
	}
	ratio("scan time under steady updates / fully compacted", scanned.Wall, r[0].Wall)
	ratio("lookup time / on a tenth the size", got.Median, r[2].Median)
	const deltas = 300
	if _, err := b.load(s.config, s.Generator, deltas*(rows/2000), rows/2000); err != nil {
		return err
	}
	_, err = b.race("lookup", 1, s.ours("nilas Get, with 300 deltas", "nilas-get"))
	return err
}
