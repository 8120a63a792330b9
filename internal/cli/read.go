package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/output"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// A selection is the flags that choose what to read.
type selection struct {
	columns   []string
	where, at string
	lineage   bool
}

func (s *selection) flags(command *cobra.Command, where, at bool) {
	flags := command.Flags()
	flags.StringSliceVar(&s.columns, "columns", nil, "columns to show (default all)")
	flags.BoolVar(&s.lineage, "lineage", false, "also show which record each row came from")
	if where {
		flags.StringVar(&s.where, "where", "", "SQL condition: comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL, LIKE 'prefix%'")
	}
	if at {
		flags.StringVar(&s.at, "at", "", "snapshot ID, tag, branch or time to read (default the newest)")
	}
}

func (s *selection) bind(view *snapshot.View) (scan.Query, error) {
	for i, name := range s.columns {
		s.columns[i] = strings.TrimSpace(name)
	}
	q, err := scan.NewQuery(view.Schema, s.columns, s.where, s.lineage)
	if err != nil {
		return q, usageError{err}
	}
	return q, nil
}

// resolve is View.At, saying which snapshot a time gave.
func (a *app) resolve(head *snapshot.View, ref string) (*snapshot.View, error) {
	view, err := head.At(ref)
	if _, isTime := types.ParseStamp([]byte(ref)); isTime && err == nil {
		a.say("%s is snapshot %d of %s", ref, view.ID(), time.UnixMilli(view.Snapshot.TimestampMs).UTC().Format(time.RFC3339Nano))
	}
	return view, err
}

func (a *app) scan() *cobra.Command {
	var s selection
	var limit uint64
	command := &cobra.Command{
		Use:     "scan TABLE",
		Short:   "Print a table's rows",
		Example: `  nilas scan shop.orders --columns order_id,amount --where "status = 'paid' AND amount > 100" --limit 10`,
		Args:    tableArguments(0, 0),
	}
	command.RunE = a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
		view, err := a.resolve(head, s.at)
		if err != nil {
			return err
		}
		q, err := s.bind(view)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("limit") || limit > math.MaxInt {
			limit = math.MaxInt
		}
		return a.printScan(ctx, view, q, int(limit))
	})
	s.flags(command, true, true)
	command.Flags().Uint64Var(&limit, "limit", 0, "print at most so many rows")
	return command
}

func (a *app) printScan(ctx context.Context, view *snapshot.View, q scan.Query, limit int) error {
	tasks, err := scan.Plan(ctx, view, q)
	if err != nil {
		return err
	}
	printer, err := output.New(ctx, a.format, a.stdout, q.Schema)
	if err != nil {
		return err
	}
	type prepared struct {
		*scan.Batch
		print func() error
	}
	bar, left := a.newProgress(tasks), limit
	defer bar.finish()
	for b, err := range scan.Run(ctx, view.Source, tasks, q, func(b *scan.Batch) (prepared, error) {
		if b.Rows.Len() > limit {
			return prepared{b, nil}, nil
		}
		return prepared{b, printer.Prepare(&b.Rows)}, nil
	}) {
		if err != nil {
			return err
		}
		if b.Rows.Len() > left {
			first := types.NewVector(q.Schema)
			first.AppendRange(&b.Rows, 0, left)
			b.print = printer.Prepare(first)
		}
		if err := b.print(); err != nil {
			return err
		}
		if left -= b.Rows.Len(); left <= 0 {
			break
		}
		bar.advance(b.Batch)
		b.Release()
	}
	return printer.Close()
}

func (a *app) get() *cobra.Command {
	var s selection
	command := &cobra.Command{
		Use:     "get TABLE VALUE...",
		Short:   "Print the row of a key",
		Long:    "Print the row of a key, given as one value for each key column. Exit with 1 if there is none.\nPut -- before a value that starts with a dash.",
		Example: "  nilas get shop.orders 1042",
		Args:    tableArguments(1, -1),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, values []string) error {
			view, err := a.resolve(head, s.at)
			if err != nil {
				return err
			}
			q, err := s.bind(view)
			if err != nil {
				return err
			}
			rows, err := find(ctx, view, values, q.Schema)
			switch {
			case err != nil:
				return err
			case rows.Len() == 0:
				return fmt.Errorf("table %s has no row with the key %q", view.Table.Name, values)
			case a.format == "table":
				return output.Record(a.stdout, rows)
			}
			return a.print(ctx, rows)
		}),
	}
	s.flags(command, false, true)
	return command
}

func find(ctx context.Context, view *snapshot.View, values []string, schema *types.Field) (*types.Vector, error) {
	finder, err := scan.NewFinder(ctx, view, 0)
	if err != nil {
		return nil, err
	}
	defer finder.Close()
	if len(values) != len(finder.Key) {
		return nil, usage("the key is %s, so give %s", strings.Join(view.Settings.Key, ", "), plural(int64(len(finder.Key)), "value"))
	}
	key := make([]types.Value, len(values))
	for i, column := range finder.Key {
		if key[i], err = expr.Literal(column, values[i]); err != nil {
			return nil, usage("key column %s: %w", column.Name, err)
		}
	}
	rows, _, err := finder.Find(ctx, [][]types.Value{key}, schema)
	return rows, err
}

type feedFlags struct {
	selection
	from, to, consumer string
	follow             bool
}

func (a *app) changes() *cobra.Command {
	var f feedFlags
	command := &cobra.Command{
		Use:   "changes TABLE",
		Short: "Print the inserts, updates and deletes between snapshots",
		Long: `Print the net changes between two snapshots, as events with op (c, u or d), before and after.
Compaction shows as no change.

With --consumer, nilas starts where that consumer stopped, and saves its position once the
events are printed. A position is kept from expiry for seven days.`,
		Example: "  nilas changes shop.orders --from 2026-03-01T12:00:00Z\n  nilas changes shop.orders --follow --consumer billing",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			if f.follow && (f.to != "" || a.format == "parquet") || f.from == "" && f.consumer == "" && !f.follow {
				return usage("give --from, --consumer or --follow; and with --follow, neither --to nor Parquet")
			}
			if f.consumer != "" && head.Metadata().SnapshotByName(scan.ConsumerTag(f.consumer)) != nil {
				f.from = scan.ConsumerTag(f.consumer)
			} else if f.from == "" && f.consumer != "" {
				return usage("consumer %s has no position, or it has lapsed; give --from, which may be main for now or empty for all rows", f.consumer)
			}
			return a.printChanges(ctx, head, &f)
		}),
	}
	f.flags(command, true, false)
	flags := command.Flags()
	flags.StringVar(&f.from, "from", "", "snapshot ID, tag, branch or time to start after; 'empty' starts with every row as an insert")
	flags.StringVar(&f.to, "to", "", "where to end (default the newest)")
	flags.BoolVar(&f.follow, "follow", false, "go on printing each commit's changes")
	flags.StringVar(&f.consumer, "consumer", "", "name under which to keep the position; it overrides --from once there is one")
	return command
}

func (a *app) printChanges(ctx context.Context, head *snapshot.View, f *feedFlags) error {
	from, fromErr := a.resolve(head, f.from)
	if f.from == "empty" && fromErr != nil {
		from, fromErr = head.Of(nil), nil
	}
	to, err := a.resolve(head, f.to)
	if err = cmp.Or(fromErr, err); err != nil {
		return err
	}
	p := &feedPrinter{app: a, feedFlags: f, at: from}
	if err := p.step(ctx, to); err != nil {
		return err
	}
	if f.follow {
		a.graceful.Store(true)
		waiting, stop := a.untilStopped(ctx)
		defer stop()
		for next, err := range scan.Successors(waiting, to) {
			if waiting.Err() != nil {
				break
			}
			if err == nil {
				err = p.step(ctx, next)
			}
			if err != nil {
				return err
			}
		}
	}
	return errors.Join(p.printer.Close(), p.save(ctx, true))
}

// untilStopped returns a context that the first signal ends.
func (a *app) untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-a.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

type feedPrinter struct {
	*app
	*feedFlags
	printer output.Printer
	at      *snapshot.View
	saved   time.Time
}

func (p *feedPrinter) step(ctx context.Context, to *snapshot.View) error {
	q, err := p.bind(to)
	if err != nil {
		return err
	}
	if p.printer == nil { // the formats that can follow show a row as one value, whatever its columns
		if p.printer, err = output.New(ctx, p.format, p.stdout, scan.EventSchema(q.Schema)); err != nil {
			return err
		}
	}
	for events, err := range scan.Changes(ctx, p.at, to, q) {
		if err == nil {
			err = p.printer.Prepare(events)()
		}
		if err != nil {
			return err
		}
	}
	if p.at = to; !p.follow {
		return nil
	}
	return cmp.Or(p.printer.Flush(), p.save(ctx, false))
}

// save records the position, though not so often as to get in a writer's way.
func (p *feedPrinter) save(ctx context.Context, last bool) error {
	if p.consumer == "" || !last && time.Since(p.saved) < 10*time.Second {
		return nil
	}
	err := scan.SavePosition(ctx, p.at, p.consumer)
	if errors.Is(err, scan.ErrExpired) && !last { // a later one will do
		return nil
	}
	p.saved = time.Now()
	return err
}
