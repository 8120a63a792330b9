package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/compaction"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// order commits a change of state, in a new epoch so that running writers notice.
func order(ctx context.Context, t *snapshot.Table, reason string, edit func(head *snapshot.View, change *snapshot.Change, lost error) error) error {
	_, err := t.Committer().Commit(ctx, func(_ context.Context, head *snapshot.View) (*snapshot.Change, error) {
		state, err := head.State()
		if err != nil && !errors.Is(err, snapshot.ErrStateLost) {
			return nil, err
		}
		change := &snapshot.Change{Reason: reason, State: state, Rewrite: true}
		change.State.Epoch++
		return change, edit(head, change, err)
	})
	return err
}

// SetPaused tells every stream and compaction of a table to wait, or to go on.
func SetPaused(ctx context.Context, t *snapshot.Table, paused bool) error {
	reason := "resume"
	if paused {
		reason = "pause"
	}
	return order(ctx, t, reason, func(_ *snapshot.View, change *snapshot.Change, lost error) error {
		change.State.Paused = paused
		return lost
	})
}

// An Offset is the next record that a table will read from a partition.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
	// End and Lag are null unless Kafka was asked.
	End, Lag *int64
	TopicID  string
}

// Offsets lists the positions in a state.
func Offsets(state snapshot.State) (offsets []Offset) {
	for _, topic := range slices.Sorted(maps.Keys(state.Topics)) {
		at := state.Topics[topic]
		for _, partition := range slices.Sorted(maps.Keys(at.Offsets)) {
			offsets = append(offsets, Offset{Topic: topic, Partition: partition, Offset: at.Offsets[partition], TopicID: at.ID})
		}
	}
	return offsets
}

// SetOffsets moves a table's position in the given partitions of a topic, or, if
// whole, replaces it.
func SetOffsets(ctx context.Context, t *snapshot.Table, topic string, to snapshot.TopicPosition, whole bool) error {
	return order(ctx, t, "offsets", func(_ *snapshot.View, change *snapshot.Change, lost error) error {
		if lost != nil { // nothing is known of these rows, and later deletes are not theirs
			change.State.Checked, change.State.Tombstones = 0, nil
		}
		at := change.State.Topics[topic]
		if whole || at.Offsets == nil {
			at = snapshot.TopicPosition{ID: to.ID, Offsets: map[int32]int64{}}
		}
		maps.Copy(at.Offsets, to.Offsets)
		change.State.SetTopic(topic, at)
		return nil
	})
}

// SetProperties sets table properties, and removes those whose value is empty.
func SetProperties(ctx context.Context, t *snapshot.Table, properties map[string]string) error {
	return order(ctx, t, "settings", func(head *snapshot.View, change *snapshot.Change, lost error) error {
		if life, _ := snapshot.ParseDuration(properties["nilas.ttl"]); life > 0 {
			if _, byTime := compaction.PartitionEnd(head.Spec.Partition(make([]types.Value, len(head.Spec.Fields)))); !byTime {
				return fmt.Errorf("table %s: a time to live drops whole partitions, and the table is not partitioned by time", t.Name)
			}
		}
		change.Properties = properties
		return lost
	})
}

// Tag names a snapshot, and keeps it for so long from now, or for good if that is 0.
func Tag(ctx context.Context, at *snapshot.View, name string, keep time.Duration, replace bool) error {
	if at.Snapshot == nil {
		return fmt.Errorf("table %s has no snapshot to tag", at.Table.Name)
	}
	if strings.HasPrefix(name, snapshot.AutoTagPrefix) {
		return fmt.Errorf("names that start with %s are for the automatic tags", snapshot.AutoTagPrefix)
	}
	if keep > 0 { // Iceberg measures from the snapshot's time
		keep += time.Since(time.UnixMilli(at.Snapshot.TimestampMs))
	}
	return changeTag(ctx, at.Table, name, snapshot.Tag{Snapshot: at.ID(), MaxAge: keep}, func(head *snapshot.View, old *table.SnapshotRef) error {
		if old != nil && old.SnapshotID != at.ID() && !replace {
			return fmt.Errorf("tag %s is on snapshot %d already; --replace moves it", name, old.SnapshotID)
		}
		if head.Metadata().SnapshotByID(at.ID()) == nil {
			return fmt.Errorf("snapshot %d has just expired", at.ID())
		}
		return nil
	})
}

// Untag removes a tag.
func Untag(ctx context.Context, t *snapshot.Table, name string) error {
	first := true
	return changeTag(ctx, t, name, snapshot.Tag{}, func(_ *snapshot.View, old *table.SnapshotRef) error {
		if old == nil && first {
			return fmt.Errorf("there is no tag %s", name)
		}
		first = false
		return nil
	})
}

func changeTag(ctx context.Context, t *snapshot.Table, name string, tag snapshot.Tag, check func(*snapshot.View, *table.SnapshotRef) error) error {
	_, err := t.Committer().Commit(ctx, func(_ context.Context, head *snapshot.View) (*snapshot.Change, error) {
		var old *table.SnapshotRef
		if ref, ok := maps.Collect(head.Metadata().Refs())[name]; ok {
			old = &ref
		}
		if old != nil && old.SnapshotRefType != table.TagRef || name == snapshot.PinBranch {
			return nil, fmt.Errorf("table %s: %s is a branch", t.Name, name)
		}
		if err := check(head, old); err != nil {
			return nil, fmt.Errorf("table %s: %w", t.Name, err)
		}
		return &snapshot.Change{MetadataOnly: true, Tags: map[string]snapshot.Tag{name: tag}}, nil
	})
	return err
}
