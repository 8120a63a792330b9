package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

func (a *app) delete() *cobra.Command {
	var where string
	command := &cobra.Command{
		Use:     "delete TABLE --where CONDITION",
		Short:   "Delete the rows that match a condition",
		Long:    "Delete the rows that match a condition, in one commit. Each leaves a tombstone, so that an older record cannot bring it back.",
		Example: `  nilas delete shop.orders --where "customer_id = 1042"`,
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			if where == "" {
				return usage("give --where; the condition true deletes every row")
			}
			if _, err := expr.Parse(where, head.Schema); err != nil {
				return usageError{err}
			}
			if !head.Settings.Managed {
				return errors.New("table " + head.Table.Name + " is another engine's; nilas ingest takes a table over")
			}
			w, err := writer.New(ctx, head.Table, writer.Definition{}, 0)
			if err != nil {
				return err
			}
			var result writer.Result
			if err = w.DeleteWhere(where); err == nil {
				result, err = w.Commit()
			}
			if err == nil {
				a.say("%s: %s deleted", head.Table.Name, plural(result.Removed, "row"))
			}
			return errors.Join(err, w.Close())
		}),
	}
	command.Flags().StringVar(&where, "where", "", "SQL condition, as for scan")
	return command
}

func (a *app) tag() *cobra.Command {
	var at string
	var keep duration
	var replace, remove bool
	command := &cobra.Command{
		Use:     "tag TABLE NAME",
		Short:   "Name a snapshot, and keep it from expiry",
		Example: "  nilas tag shop.orders month-end --keep 90d\n  nilas tag shop.orders month-end --delete",
		Args:    tableArguments(1, 1),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, names []string) error {
			if names[0] == "" {
				return usage("a tag needs a name")
			}
			if remove {
				return admin.Untag(ctx, head.Table, names[0])
			}
			view, err := a.resolve(head, at)
			if err == nil {
				err = admin.Tag(ctx, view, names[0], time.Duration(keep), replace)
			}
			if err == nil {
				a.say("%s: tag %s is on snapshot %d", head.Table.Name, names[0], view.ID())
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&at, "at", "", "snapshot ID, tag or time to name (default the newest)")
	flags.Var(&keep, "keep", "remove the tag after this long (default never)")
	flags.BoolVar(&replace, "replace", false, "move the tag if it exists")
	flags.BoolVar(&remove, "delete", false, "remove the tag")
	return command
}

func (a *app) pause(paused bool) *cobra.Command {
	name, short, said := "resume", "Let a paused table's streams and compaction go on", "resumed"
	if paused {
		name, short, said = "pause", "Stop a table's streams and compaction, to give another engine a turn", "paused"
	}
	return &cobra.Command{
		Use:     name + " TABLE",
		Short:   short,
		Example: "  nilas " + name + " shop.orders",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			err := admin.SetPaused(ctx, head.Table, paused)
			if err == nil {
				a.say("%s: %s", head.Table.Name, said)
			}
			return err
		}),
	}
}

func (a *app) alter() *cobra.Command {
	var set []string
	command := &cobra.Command{
		Use:     "alter TABLE",
		Short:   "Show or change a table's settings",
		Example: "  nilas alter shop.orders\n  nilas alter shop.orders --set nilas.ttl=400d",
		Args:    tableArguments(0, 0),
		RunE: a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error {
			properties, err := pairs("--set", set)
			for name, value := range properties {
				err = errors.Join(err, snapshot.CheckProperty(name, value))
			}
			if err != nil {
				return usageError{err}
			}
			if len(properties) > 0 {
				if err := admin.SetProperties(ctx, head.Table, properties); err != nil {
					return err
				}
			}
			return printAll(ctx, a, head.Table.Head().Tunable()...)
		}),
	}
	command.Flags().StringArrayVar(&set, "set", nil, "table property, as NAME=VALUE; an empty value restores the default; repeatable")
	return command
}
