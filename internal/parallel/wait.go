package parallel

import (
	"context"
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
	// The clock's low digits are as good as dice, and replay under a fake clock.
	return d/2 + time.Duration(uint64(time.Now().UnixNano())*0x9e3779b97f4a7c15>>16)%(d/2+1)
}
