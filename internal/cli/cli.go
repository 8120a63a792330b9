// Package cli is the command line: flags, signals, exit codes and printing.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nilas-io/nilas/internal/memory"
	"github.com/nilas-io/nilas/internal/output"
	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

// An app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger

	config     snapshot.Config
	properties []string
	format     string
	memory     size

	// The first signal closes stopping, and also cancels the run unless it has
	// set graceful. The second always does.
	stopping chan struct{}
	graceful atomic.Bool
	// running says that the arguments have been accepted.
	running bool
}

// Main runs the program and returns its exit code.
func Main() int {
	if os.Getenv("GOGC") == "" {
		// The heap is mostly the index, which costs a collection nothing to look
		// at, so frequent collections buy a small process cheaply.
		debug.SetGCPercent(25)
	}
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, stopping: make(chan struct{})}
	a.log = slog.New(slog.NewTextHandler(a.stderr, nil))
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		if close(a.stopping); a.graceful.Load() {
			<-signals
		}
		signal.Stop(signals)
		cancel(errors.New("interrupted"))
	}()
	return a.run(ctx)
}

// A usageError is a fault in the command line itself.
type usageError struct{ error }

func usage(format string, arguments ...any) error {
	return usageError{fmt.Errorf(format, arguments...)}
}

func (a *app) run(ctx context.Context) int {
	command, err := a.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(a.stderr, "nilas:", err)
	if a.running && !errors.As(err, new(usageError)) && !errors.Is(err, writer.ErrNoKey) {
		return 1
	}
	_, _ = fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return 2
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:               "nilas",
		Short:             "Keep an Apache Iceberg table current from Kafka, by primary key",
		Example:           "  nilas demo\n  nilas ingest shop.orders orders.jsonl --key order_id --order-by version\n  nilas scan shop.orders --limit 10",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.accept() },
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.config.Warehouse, "warehouse", "", "folder or s3:// address of the tables (default $NILAS_WAREHOUSE, or ./warehouse)")
	flags.StringVar(&a.config.Catalog, "catalog", "", "http(s):// or postgres:// address, glue, or sqlite:PATH (default $NILAS_CATALOG, or SQLite in the warehouse)")
	flags.StringArrayVar(&a.properties, "catalog-property", nil, "NAME=VALUE for the catalog or S3, such as s3.endpoint=URL; repeatable")
	flags.StringVarP(&a.format, "output", "o", "", strings.Join(output.Formats, ", ")+" (default table on a terminal, jsonl in a pipe)")
	flags.Var(&a.memory, "memory", "most memory to use, such as 2GiB (default four fifths of the container's limit, or half the machine's memory)")
	cobra.EnableCommandSorting = false
	root.AddCommand(a.demo(), a.ingest(), a.scan(), a.get(), a.changes(), a.status(), a.snapshots(), a.tables(), a.verify(),
		a.compact(), a.delete(), a.tag(), a.offsets(), a.pause(true), a.pause(false), a.alter())
	return root
}

func (a *app) accept() (err error) {
	if a.format == "" {
		if a.format = "jsonl"; isTerminal(a.stdout) {
			a.format = "table"
		}
	}
	if !slices.Contains(output.Formats, a.format) {
		return fmt.Errorf("--output is one of %s", strings.Join(output.Formats, ", "))
	}
	if a.format == "parquet" && isTerminal(a.stdout) {
		return errors.New("send Parquet to a file: --output parquet > FILE")
	}
	if a.config.Properties, err = pairs("--catalog-property", a.properties); err != nil {
		return err
	}
	for name := range a.config.Properties {
		if secret.Named(name) {
			return fmt.Errorf("%s is a secret, which others could see on a command line; use the AWS_* or NILAS_CATALOG_* variables", name)
		}
	}
	if address, err := url.Parse(a.config.Catalog); err == nil {
		if _, given := address.User.Password(); given || address.Query().Has("password") {
			return errors.New("others could see a password on a command line; use PGPASSWORD, or put the address in NILAS_CATALOG")
		}
	}
	memory.Limit(cmp.Or(int64(a.memory), memory.Budget()))
	a.running = true
	return nil
}

func pairs(flag string, given []string) (map[string]string, error) {
	m := map[string]string{}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, usage("%s takes NAME=VALUE", flag)
		}
		m[name] = value
	}
	return m, nil
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// tableArguments accepts a table's name, and then from least to most more; any
// number if most is negative.
func tableArguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if n := len(arguments) - 1; n < least || most >= 0 && n > most {
			return fmt.Errorf("the arguments are: nilas %s", command.Use)
		}
		_, err := snapshot.ParseName(arguments[0])
		return err
	}
}

// withCatalog opens the catalog for the length of a call.
func (a *app) withCatalog(ctx context.Context, create bool, use func(*snapshot.Catalog) error) error {
	a.config.MustExist = !create
	catalog, err := snapshot.OpenCatalog(ctx, a.config)
	if err != nil {
		return err
	}
	return errors.Join(use(catalog), catalog.Close())
}

// onTable makes a command's body from a function of the table that its first argument names.
func (a *app) onTable(run func(ctx context.Context, head *snapshot.View, arguments []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		ctx := command.Context()
		return a.withCatalog(ctx, false, func(catalog *snapshot.Catalog) error {
			head, err := catalog.Load(ctx, arguments[0])
			if err != nil {
				return err
			}
			return run(ctx, head, arguments[1:])
		})
	}
}

func (a *app) print(ctx context.Context, rows *types.Vector) error {
	printer, err := output.New(ctx, a.format, a.stdout, rows.Field)
	if err != nil {
		return err
	}
	return errors.Join(printer.Prepare(rows)(), printer.Close())
}

func printAll[T any](ctx context.Context, a *app, rows ...T) error {
	batch, err := output.Structs(rows...)
	if err != nil {
		return err
	}
	return a.print(ctx, batch)
}

// printOne prints a single record, which a table shows best one field to a line.
func printOne[T any](ctx context.Context, a *app, row T) error {
	batch, err := output.Structs(row)
	if err != nil {
		return err
	}
	if a.format == "table" {
		return output.Record(a.stdout, batch)
	}
	return a.print(ctx, batch)
}

func (a *app) say(format string, arguments ...any) {
	_, _ = fmt.Fprintf(a.stderr, format+"\n", arguments...)
}
