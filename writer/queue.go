package writer

import (
	"context"

	"github.com/nilas-io/nilas/internal/types"
)

// A queue is the steps of a resolution that wait for a probe, in order.
type queue struct {
	steps   []func()
	batches []*keyBatch
	rows    int
}

// submit applies keys once the index is exact for them, and after all that came
// before: at once if it can, and otherwise at the next flush. borrowed says that
// the keys last only for this call.
func (r *resolution) submit(ctx context.Context, b *keyBatch, borrowed bool, apply func(*keyBatch)) error {
	if len(b.keys) == 0 {
		return nil
	}
	exact := len(r.unloaded) == 0
	if !exact {
		var err error
		if exact, err = r.load(ctx, b.ranges()); err != nil {
			return err
		}
	}
	if exact && len(r.queue.steps) == 0 {
		apply(b)
	} else {
		if borrowed {
			b = b.pick(types.Sequence(nil, 0, len(b.keys)))
		}
		r.queue = queue{append(r.queue.steps, func() { apply(b) }), append(r.queue.batches, b), r.queue.rows + len(b.keys)}
	}
	if len(r.queue.steps) > 0 && r.queue.rows < r.budget.batchRows() {
		return nil
	}
	return r.flush(ctx)
}

// flush runs the waiting steps. Only then may keys be evicted.
func (r *resolution) flush(ctx context.Context) error {
	if len(r.queue.steps) > 0 {
		if err := r.probe(ctx, r.queue.batches); err != nil {
			return err
		}
		for _, step := range r.queue.steps {
			step()
		}
		r.queue = queue{}
	}
	if r.index.Len() > r.ceiling {
		r.evict()
	}
	return nil
}
