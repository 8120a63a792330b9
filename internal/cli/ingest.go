package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/pipeline"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

type ingestion struct {
	config pipeline.Config
	load   pipeline.Load
	stream pipeline.Stream

	types              []string
	format, deleteWhen string
	noCompaction       bool
}

func kafkaFlags(flags *pflag.FlagSet, k *source.KafkaConfig) {
	flags.StringSliceVar(&k.Brokers, "brokers", nil, "Kafka brokers, as host:port,...")
	flags.StringVar(&k.Topic, "topic", "", "Kafka topic")
	flags.BoolVar(&k.TLS, "tls", false, "connect to Kafka over TLS")
	flags.StringVar(&k.CAFile, "tls-ca", "", "PEM file of the authorities to trust, instead of the system's")
	flags.StringVar(&k.CertFile, "tls-cert", "", "PEM file of the client certificate, for mutual TLS")
	flags.StringVar(&k.KeyFile, "tls-key", "", "PEM file of that certificate's key")
	flags.StringVar(&k.SASL, "sasl", "", "plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam; secrets come from NILAS_KAFKA_*")
	flags.StringVar(&k.OAuthURL, "oauth-url", "", "token endpoint for oauthbearer")
	flags.StringVar(&k.OAuthScope, "oauth-scope", "", "scope to ask that endpoint for")
}

func (a *app) ingest() *cobra.Command {
	var in ingestion
	command := &cobra.Command{
		Use:   "ingest TABLE [FILE... | -]",
		Short: "Upsert JSON from Kafka, files or standard input",
		Long: `Upsert JSON records into a table, creating it from the first commit's records if need be.

Files hold one JSON object to a line, and load in one atomic commit. With --topic,
nilas follows Kafka exactly once and compacts as it goes, until it is stopped.
The key, ordering and partitioning are stored with the table, so they need be given only once.`,
		Example: `  nilas ingest shop.orders orders.jsonl --key order_id --order-by version --type 'amount=decimal(12,2)'
  nilas ingest shop.orders --brokers localhost:9092 --topic orders --delete-when status=deleted`,
		Args: tableArguments(0, -1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := in.accept(command.Flags(), arguments[1:]); err != nil {
				return usageError{err}
			}
			return a.withCatalog(command.Context(), true, func(catalog *snapshot.Catalog) (err error) {
				if in.config.Table, err = catalog.Table(arguments[0]); err != nil {
					return err
				}
				return a.runIngestion(command.Context(), &in)
			})
		},
	}
	c, flags := &in.config, command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.Key, "key", nil, "columns that identify a row")
	flags.StringVar(&c.OrderBy, "order-by", "", "integer, date or timestamp column whose greatest value wins")
	flags.BoolVar(&c.Append, "append", false, "make a table with no key, which keeps every record")
	flags.StringVar(&c.PartitionBy, "partition-by", "", "partitioning, such as 'day(ts),bucket(16,id)'")
	flags.StringArrayVar(&in.types, "type", nil, "type of a new column, as 'COLUMN=TYPE'; repeatable")
	flags.StringVar(&in.deleteWhen, "delete-when", "", "treat a record as a delete when 'COLUMN=VALUE'")
	flags.StringVar(&in.format, "format", "json", "format of the records")
	flags.IntVar(&c.FormatVersion, "format-version", 0, "Iceberg format version of a new table: 3, the default, or 2")
	flags.BoolVar(&c.NoLineage, "no-lineage", false, "leave out the columns that say which record each row came from")
	flags.BoolVar(&c.Dedupe, "dedupe", false, "when taking over another engine's table, delete the losers among duplicate keys")
	flags.IntVar(&c.CommitRows, "commit-rows", 0, "commit after every so many records")
	flags.Var((*duration)(&c.CommitInterval), "commit-interval", "commit this often (for Kafka 5s by default, and longer while deletes outweigh the rows)")
	flags.BoolVar(&in.load.Again, "again", false, "load a file that an append-only table has already")
	flags.StringVar(&in.load.ReplaceWhere, "replace-where", "", "make the rows that match this SQL condition equal the files")
	flags.StringVar(&in.load.AsOf, "as-of", "", "snapshot, tag or time that the replacement was worked out from; keys changed since are left alone")
	flags.StringVar(&in.stream.StartFrom, "start-from", "earliest", "where the first run starts in the topic: earliest, latest or a time")
	flags.BoolVar(&in.stream.UntilCaughtUp, "until-caught-up", false, "stop at the end that the topic has now")
	flags.BoolVar(&in.noCompaction, "no-compaction", false, "leave compaction and clean-up to nilas compact")
	kafkaFlags(flags, &in.stream.KafkaConfig)
	return command
}

func (in *ingestion) accept(flags *pflag.FlagSet, files []string) error {
	c, streaming := &in.config, in.stream.Topic != "" || len(in.stream.Brokers) > 0
	misplaced, place := []string{"start-from", "until-caught-up", "tls", "sasl"}, "Kafka"
	if in.load.Names = files; streaming {
		misplaced, place = []string{"again", "replace-where", "as-of"}, "files"
	}
	if i := slices.IndexFunc(misplaced, flags.Changed); i >= 0 {
		return fmt.Errorf("--%s is only for %s", misplaced[i], place)
	}
	switch {
	case streaming && (in.stream.Topic == "" || len(in.stream.Brokers) == 0 || len(files) > 0):
		return errors.New("for Kafka give both --brokers and --topic, and no files")
	case !streaming && len(files) == 0 && isTerminal(os.Stdin):
		return errors.New("give files, - for standard input, or --brokers and --topic")
	case in.format != "json":
		return errors.New("the only --format is json")
	case c.CommitRows < 0:
		return errors.New("--commit-rows cannot be negative")
	case (in.load.ReplaceWhere == "") != (in.load.AsOf == ""):
		return errors.New("--replace-where and --as-of go together")
	case in.load.ReplaceWhere != "" && (c.CommitRows > 0 || c.CommitInterval > 0):
		return errors.New("--replace-where makes just one commit")
	case len(files) == 0:
		in.load.Names = []string{"-"}
	}
	for i, name := range c.Key {
		c.Key[i] = strings.TrimSpace(name)
	}
	if in.deleteWhen != "" {
		column, value, ok := strings.Cut(in.deleteWhen, "=")
		if c.DeleteColumn, c.DeleteValue = strings.TrimSpace(column), unquoted(strings.TrimSpace(value)); !ok || c.DeleteColumn == "" {
			return errors.New("--delete-when takes COLUMN=VALUE")
		}
	}
	return cmp.Or(in.parseTypes(), c.Check(), source.CheckPlace(in.stream.StartFrom))
}

func unquoted(text string) string {
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '\'' || text[0] == '"') {
		return text[1 : len(text)-1]
	}
	return text
}

func (in *ingestion) parseTypes() error {
	declared, err := pairs("--type", types.SplitList(strings.Join(in.types, ",")))
	in.config.Types = map[string]*types.Field{}
	for path, text := range declared {
		if in.config.Types[path], err = types.ParseType(text); err != nil {
			return fmt.Errorf("--type %s: %w", path, err)
		}
	}
	return err
}

func (a *app) runIngestion(ctx context.Context, in *ingestion) (err error) {
	c, streaming := in.config, in.stream.Topic != ""
	c.Log, in.load.Stdin = a.log, a.stdin
	// A load that is one atomic commit must not land in part.
	if streaming || c.CommitInterval > 0 && slices.Contains(in.load.Names, "-") {
		c.Stop = a.stopping
		a.graceful.Store(true)
		c.Landed = func(r writer.Result) {
			a.log.Info("committed", "snapshot", r.SnapshotID, "records", r.Input, "inserted", r.Inserted, "updated", r.Updated, "deleted", r.Deleted, "superseded", r.Superseded)
		}
	}
	var summary pipeline.Summary
	began := time.Now()
	if !streaming {
		summary, err = pipeline.Files(ctx, c, in.load)
	} else {
		if !in.noCompaction {
			in.stream.Maintain = func(ctx context.Context) {
				compaction.NewWorker(c.Table).Schedule(ctx, compaction.DefaultPeriod, a.log)
			}
		}
		summary, err = pipeline.Kafka(ctx, c, in.stream)
	}
	if err == nil || summary.Commits > 0 {
		a.sayCounts(c.Table.Name, summary, time.Since(began))
	}
	return err
}

func (a *app) sayCounts(table string, s pipeline.Summary, took time.Duration) {
	if s.Commits == 0 {
		a.say("%s: nothing to commit", table)
		return
	}
	removed := ""
	if s.Removed > 0 {
		removed = fmt.Sprintf(", and %s removed", plural(s.Removed, "other row"))
	}
	a.say("%s: %s in %s, %s: %d inserted, %d updated, %d deleted, %d superseded%s",
		table, plural(s.Input, "record"), plural(int64(s.Commits), "commit"), took.Round(time.Millisecond), s.Inserted, s.Updated, s.Deleted, s.Superseded, removed)
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
