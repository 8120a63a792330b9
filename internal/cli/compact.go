package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/snapshot"
)

type compactFlags struct {
	every        duration
	full, dryRun bool
	clean        snapshot.CleanOptions
}

// A maintained table keeps its worker from round to round, for its cached manifests.
type maintained struct {
	table  *snapshot.Table
	worker *compaction.Worker
}

func (a *app) compact() *cobra.Command {
	var f compactFlags
	command := &cobra.Command{
		Use:   "compact TABLE...",
		Short: "Merge small files, drop dead rows, and clean up",
		Long: `Merge small files, drop dead rows and expired partitions, trim history, and delete the files
that nothing has needed for a grace period. A daemon does this by itself; this command is for
tables that have none. It is safe beside daemons, batch writers and other copies of itself.`,
		Example: "  nilas compact shop.orders --dry-run\n  nilas compact shop.orders shop.customers --every 5m",
		Args:    tableArguments(0, -1),
		RunE: func(command *cobra.Command, names []string) error {
			if f.every > 0 && (f.dryRun || f.clean.Purge) {
				return usage("--every goes with neither --dry-run nor --purge")
			}
			ctx := command.Context()
			return a.withCatalog(ctx, false, func(catalog *snapshot.Catalog) error {
				var tables []maintained
				for _, name := range names {
					head, err := catalog.Load(ctx, name)
					if err != nil {
						return err
					}
					tables = append(tables, maintained{head.Table, compaction.NewWorker(head.Table)})
				}
				if f.dryRun {
					return a.printPlans(ctx, tables, f.full || f.clean.Purge)
				}
				return a.maintain(ctx, tables, f)
			})
		},
	}
	flags := command.Flags()
	flags.Var(&f.every, "every", "keep running, this long apart")
	flags.BoolVar(&f.full, "full", false, "rewrite every partition that is not already compact")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the plan and its reasons, and change nothing")
	flags.BoolVar(&f.clean.Purge, "purge", false, "erase deleted rows from storage now: --full, then drop all history but your own tags, with no grace for running scans")
	return command
}

func (a *app) maintain(ctx context.Context, tables []maintained, f compactFlags) error {
	for {
		var done []admin.Maintenance
		var failures []error
		for _, t := range tables {
			if m, err := admin.Maintain(ctx, t.table, t.worker, f.full || f.clean.Purge, f.clean); err != nil {
				failures = append(failures, err)
			} else {
				done = append(done, m)
			}
		}
		if f.every == 0 {
			return errors.Join(append(failures, printAll(ctx, a, done...))...)
		}
		for _, m := range done {
			a.log.Info("maintained", "table", m.Table, "files_in", m.FilesIn, "files_out", m.FilesOut, "files_deleted", m.FilesDeleted)
		}
		if len(failures) > 0 && ctx.Err() == nil {
			a.log.Warn("maintenance failed, and will be tried again", "error", errors.Join(failures...))
		}
		if parallel.Sleep(ctx, time.Duration(f.every)) != nil {
			return nil //nolint:nilerr // a signal is how it ends
		}
	}
}

func (a *app) printPlans(ctx context.Context, tables []maintained, full bool) error {
	type row struct {
		Table, Partition          string
		Files                     int
		Rows, DeadRows, LiveBytes int64
		Reason                    string
	}
	var rows []row
	for _, t := range tables {
		groups, err := t.worker.Plan(ctx, t.table.Head(), full)
		if err != nil {
			return err
		}
		for _, g := range groups {
			rows = append(rows, row{t.table.Name, g.Partition.String(), len(g.Files), g.Rows, g.DeadRows, g.LiveBytes, g.Reason})
		}
	}
	if len(rows) == 0 {
		a.say("nothing is worth compacting")
	}
	return printAll(ctx, a, rows...)
}
