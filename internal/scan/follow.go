package scan

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	followPoll = 250 * time.Millisecond
	// ConsumerLife is how long a named consumer's position is kept after it was saved.
	ConsumerLife = 7 * 24 * time.Hour
)

// Successors yields each snapshot that main points at after the given one, waiting
// for more until ctx ends. Where those between have expired, or after a rollback,
// it leaps to the head.
func Successors(ctx context.Context, from *snapshot.View) iter.Seq2[*snapshot.View, error] {
	return func(yield func(*snapshot.View, error) bool) {
		for {
			head, err := from.Table.Refresh(ctx)
			if err == nil && head.ID() == from.ID() {
				err = parallel.Sleep(ctx, followPoll)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			var between []*snapshot.View
			follows := head.Follows(from)
			for s := range head.Ancestors() {
				if s.SnapshotID == from.ID() || !follows && len(between) == 1 {
					break
				}
				between = append(between, head.Of(s))
			}
			for _, from = range slices.Backward(between) {
				if !yield(from, nil) {
					return
				}
			}
		}
	}
}

// ConsumerTag returns the name of the tag that holds a consumer's position.
func ConsumerTag(consumer string) string { return "consumer-" + consumer }

// SavePosition records that a consumer has seen everything up to a snapshot.
func SavePosition(ctx context.Context, at *snapshot.View, consumer string) error {
	if at.Snapshot == nil {
		return nil
	}
	_, err := at.Table.Committer().Commit(ctx, func(_ context.Context, head *snapshot.View) (*snapshot.Change, error) {
		if head.Metadata().SnapshotByID(at.ID()) == nil {
			return nil, ErrExpired
		}
		// Iceberg measures a tag's age from its snapshot's time.
		age := time.Since(time.UnixMilli(at.Snapshot.TimestampMs)) + ConsumerLife
		return &snapshot.Change{MetadataOnly: true, Tags: map[string]snapshot.Tag{ConsumerTag(consumer): {Snapshot: at.ID(), MaxAge: age}}}, nil
	})
	return err
}

// ErrExpired reports a position that cannot be saved, since its snapshot has gone.
var ErrExpired = errors.New("the snapshot has expired")
