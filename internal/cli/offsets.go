package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/snapshot"
)

type offsetFlags struct {
	kafka source.KafkaConfig
	set   []string
	to    string
}

func (a *app) offsets() *cobra.Command {
	var f offsetFlags
	command := &cobra.Command{
		Use:   "offsets TABLE",
		Short: "Show or set a table's position in Kafka",
		Long: `Show the next offset that the table will read from each partition, and with --brokers the lag.

--set and --to move the position in a recorded commit, which a running daemon follows. That is
the way on when Kafka has lost records that the table had not read, or the topic is new.`,
		Example: "  nilas offsets shop.orders --brokers localhost:9092\n  nilas offsets shop.orders --set 0=1500 --set 3=920\n  nilas offsets shop.orders --brokers localhost:9092 --to earliest",
		Args:    tableArguments(0, 0),
		RunE:    a.onTable(func(ctx context.Context, head *snapshot.View, _ []string) error { return a.runOffsets(ctx, head, f) }),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&f.set, "set", nil, "next offset of a partition, as PARTITION=OFFSET; repeatable")
	flags.StringVar(&f.to, "to", "", "move every partition to earliest, latest or a time; needs --brokers")
	kafkaFlags(flags, &f.kafka)
	return command
}

func (a *app) runOffsets(ctx context.Context, head *snapshot.View, f offsetFlags) error {
	state, err := head.State()
	if errors.Is(err, snapshot.ErrStateLost) {
		a.say("these are the last known positions, which may be ahead of the table's rows")
	} else if err != nil {
		return err
	}
	if topics := slices.Collect(maps.Keys(state.Topics)); f.kafka.Topic == "" && len(topics) == 1 {
		f.kafka.Topic = topics[0]
	}
	moving, online := f.to != "" || len(f.set) > 0, len(f.kafka.Brokers) > 0
	if f.kafka.Topic == "" && (moving || online) || f.to != "" && !online {
		return usage("give --topic unless the table has read just one, and --brokers with --to")
	}
	var topic *source.Topic
	var end snapshot.TopicPosition
	if online {
		if topic, err = source.Connect(ctx, f.kafka); err != nil {
			return err
		}
		defer topic.Close()
		if end, err = topic.Find(ctx, "latest"); err != nil {
			return err
		}
	}
	if moving {
		if state, err = f.move(ctx, head.Table, topic, state.Topics[f.kafka.Topic], end); err != nil {
			return err
		}
	}
	rows := admin.Offsets(state)
	for i, row := range rows {
		if last, ok := end.Offsets[row.Partition]; ok && row.Topic == f.kafka.Topic && (row.TopicID == end.ID || row.TopicID == "") {
			rows[i].End, rows[i].Lag = &last, new(max(last-row.Offset, 0))
		}
	}
	return printAll(ctx, a, rows...)
}

func (f offsetFlags) move(ctx context.Context, table *snapshot.Table, topic *source.Topic, stored, end snapshot.TopicPosition) (state snapshot.State, err error) {
	to := snapshot.TopicPosition{ID: end.ID, Offsets: map[int32]int64{}}
	if f.to != "" {
		if err := source.CheckPlace(f.to); err != nil {
			return state, usageError{err}
		}
		if to, err = topic.Find(ctx, f.to); err != nil {
			return state, err
		}
	}
	given, err := pairs("--set", f.set)
	for name, value := range given {
		partition, partitionErr := strconv.ParseUint(name, 10, 31)
		offset, offsetErr := strconv.ParseUint(value, 10, 63)
		_, isStored := stored.Offsets[int32(partition)]
		if _, exists := end.Offsets[int32(partition)]; partitionErr != nil || offsetErr != nil || !exists && !isStored {
			return state, usage("--set takes PARTITION=OFFSET, for a partition that the table has read or, with --brokers, that the topic has")
		}
		to.Offsets[int32(partition)] = int64(offset)
	}
	if err == nil { // in a topic that is new, no stored offset holds
		err = admin.SetOffsets(ctx, table, f.kafka.Topic, to, f.to != "" || end.ID != "" && stored.ID != "" && end.ID != stored.ID)
	}
	if err != nil {
		return state, err
	}
	return table.Head().State()
}
