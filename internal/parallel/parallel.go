// Package parallel runs work on several goroutines and leaves none behind.
package parallel

import (
	"context"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Requests is how many storage requests one operation keeps in flight.
const Requests = 32

// Cores returns how many goroutines can compute at once.
func Cores() int { return runtime.GOMAXPROCS(0) }

// Do calls f for each of 0:n on up to workers goroutines, and returns the first
// error, after which it starts no more calls.
func Do(ctx context.Context, workers, n int, f func(ctx context.Context, i int) error) error {
	if n == 1 {
		return f(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, n) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Map returns f of each item, computed on up to workers goroutines.
func Map[In, Out any](ctx context.Context, workers int, items []In, f func(context.Context, In) (Out, error)) ([]Out, error) {
	out := make([]Out, len(items))
	return out, Do(ctx, workers, len(items), func(ctx context.Context, i int) (err error) {
		out[i], err = f(ctx, items[i])
		return err
	})
}

// Stream yields what f emits for each item, in the items' order, while f runs
// ahead on up to workers items, each with up to ahead results waiting. It stops
// at the first error. items runs on a goroutine of its own, and must end soon
// after its context does; emit returns false once nobody is listening.
func Stream[In, Out any](ctx context.Context, workers, ahead int, items func(context.Context) iter.Seq2[In, error],
	f func(ctx context.Context, item In, emit func(Out) bool) error,
) iter.Seq2[Out, error] {
	type job struct {
		results chan Out
		err     error // set before results is closed
	}
	return func(yield func(Out, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		jobs := make(chan *job, workers-1)
		running.Go(func() {
			defer close(jobs)
			for item, err := range items(ctx) {
				j := &job{results: make(chan Out, ahead), err: err}
				if !send(ctx, jobs, j) || err != nil {
					close(j.results)
					return
				}
				running.Go(func() {
					defer close(j.results)
					j.err = f(ctx, item, func(out Out) bool { return send(ctx, j.results, out) })
				})
			}
		})
		var zero Out
		for j := range jobs {
			for out := range j.results {
				if ctx.Err() != nil {
					break
				}
				if !yield(out, nil) {
					return
				}
			}
			if ctx.Err() != nil {
				break
			}
			if j.err != nil {
				yield(zero, j.err)
				return
			}
		}
		if ctx.Err() != nil {
			yield(zero, context.Cause(ctx))
		}
	}
}

// Items adapts a slice for Stream.
func Items[T any](items []T) func(context.Context) iter.Seq2[T, error] {
	return func(context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) {
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, item T) bool {
	select {
	case to <- item:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
