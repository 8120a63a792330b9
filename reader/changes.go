package reader

import (
	"context"
	"errors"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
)

// An Op is a kind of change, under Debezium's letter for it.
type Op byte

// The kinds of change.
const (
	Insert Op = scan.Insert
	Update Op = scan.Update
	Delete Op = scan.Delete
)

func (op Op) String() string { return string(op) }

// A Change is what happened to one key. Before is nil in an insert, and After in a delete.
type Change[T any] struct {
	Op            Op
	Before, After *T
}

// Changes yields the net changes that make one snapshot of a table into another,
// in no particular order. Compaction shows as none, and so does an update that
// leaves T's columns as they were. A row that enters or leaves the query's
// condition is an insert or a delete. Both sides are read under to's schema. In a
// table with no key, an update is a delete and an insert.
func Changes[T any](ctx context.Context, from, to *Table, q Query) iter.Seq2[Change[T], error] {
	return func(yield func(Change[T], error) bool) {
		var typed structs[T]
		for events, err := range from.events(ctx, to, q, typed.bind) {
			var before, after []T
			if err == nil {
				before, err = typed.from(events.Children[scan.BeforeColumn])
			}
			if err == nil {
				after, err = typed.from(events.Children[scan.AfterColumn])
			}
			if err != nil {
				yield(Change[T]{}, err)
				return
			}
			for i, op := range events.Children[scan.OpColumn].Data {
				change := Change[T]{Op: Op(op)}
				if change.Op != Insert {
					change.Before = &before[i]
				}
				if change.Op != Delete {
					change.After = &after[i]
				}
				if !yield(change, nil) {
					return
				}
			}
		}
	}
}

// ChangeBatches is Changes as Arrow batches of a string op and the structs before
// and after, which are valid as those of Batches are.
func ChangeBatches(ctx context.Context, from, to *Table, q Query) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for events, err := range from.events(ctx, to, q, nil) {
			if err != nil {
				yield(nil, err)
			} else if !yield(events.Arrow(events.Field.ArrowSchema(), func() {}), nil) {
				return
			}
		}
	}
}

func (t *Table) events(ctx context.Context, to *Table, q Query, pick func(*types.Field) (*types.Field, error)) iter.Seq2[*types.Vector, error] {
	bound, err := bindQuery(to.view.Schema, q, pick)
	if t.view.Metadata().TableUUID() != to.view.Metadata().TableUUID() {
		err = errors.New("the two snapshots are of different tables")
	}
	return func(yield func(*types.Vector, error) bool) {
		if err != nil {
			yield(nil, err)
			return
		}
		scan.Changes(ctx, t.view, to.view, bound)(yield)
	}
}

// A Step is a move of a table's main branch from one snapshot to the next.
type Step struct{ From, To *Table }

// Follow yields each step after t, waiting for commits until ctx ends, which is
// then its error. Where snapshots have expired in between, or after a rollback,
// a step leaps to the head; its changes are right all the same.
func (t *Table) Follow(ctx context.Context) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		from := t
		for next, err := range scan.Successors(ctx, t.view) {
			if err != nil {
				yield(Step{}, err)
				return
			}
			step := Step{from, t.of(next)}
			if from = step.To; !yield(step, nil) {
				return
			}
		}
	}
}

// SavePosition records t's snapshot as a named consumer's position, and keeps it
// from expiry for seven days from now. Position gives the way back to it.
func (t *Table) SavePosition(ctx context.Context, consumer string) error {
	return scan.SavePosition(ctx, t.view, consumer)
}

// Position returns the name, for At, of a consumer's saved position.
func Position(consumer string) string { return scan.ConsumerTag(consumer) }
