package parallel

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Backoff returns how long to wait after the given number of failures in a row:
// about first, doubled for each further one, up to longest.
func Backoff(failures int, first, longest time.Duration) time.Duration {
	d := min(first<<min(max(failures-1, 0), 20), longest)
	return d/2 + rand.N(d/2+1)
}
