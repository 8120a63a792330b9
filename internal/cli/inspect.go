package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/snapshot"
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status TABLE",
		Short:   "Show a table's rows, files, and what its history costs",
		Example: "  nilas status shop.orders",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			status, err := admin.StatusOf(ctx, head)
			if err != nil {
				return err
			}
			return printOne(ctx, a, status)
		}),
	}
}

func (a *app) snapshots() *cobra.Command {
	return &cobra.Command{
		Use:     "snapshots TABLE",
		Short:   "List a table's kept snapshots, with what became of their records",
		Example: "  nilas snapshots shop.orders",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			return printAll(ctx, a, admin.Snapshots(head)...)
		}),
	}
}

func (a *app) tables() *cobra.Command {
	type row struct{ Table string }
	return &cobra.Command{
		Use:     "tables",
		Short:   "List the catalog's tables",
		Example: "  nilas tables --warehouse /data/lake",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var rows []row
			if err := a.withCatalog(command.Context(), false, func(catalog *snapshot.Catalog) error {
				names, err := catalog.Tables(command.Context())
				for _, name := range names {
					rows = append(rows, row{name})
				}
				return err
			}); err != nil && !errors.Is(err, snapshot.ErrNoTable) {
				return err
			}
			return printAll(command.Context(), a, rows...)
		},
	}
}

func (a *app) verify() *cobra.Command {
	var at string
	command := &cobra.Command{
		Use:   "verify TABLE",
		Short: "Check that a table is whole",
		Long: `Check that the files of every kept snapshot are there. In one snapshot, read every row,
and check that no key is live twice, no data file has two deletion vectors, and the totals agree.
Exit with 1 if anything is wrong.`,
		Example: "  nilas verify shop.orders",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			view, err := a.resolve(head, at)
			if err != nil {
				return err
			}
			verdict, err := admin.Verify(ctx, view)
			if err != nil {
				return err
			}
			if len(verdict.Faults) > 0 {
				return fmt.Errorf("table %s is not whole:\n%s", view.Table.Name, strings.Join(verdict.Faults, "\n"))
			}
			return printOne(ctx, a, struct {
				Table       string
				OK          bool
				Rows, Files int64
			}{view.Table.Name, true, verdict.Rows, verdict.Files})
		}),
	}
	command.Flags().StringVar(&at, "at", "", "snapshot ID, tag, branch or time whose rows to check (default the newest)")
	return command
}
