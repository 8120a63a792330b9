// Package memory says how much memory the process may take.
package memory

import (
	"math"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// Least is the smallest budget that holds a pipeline and a compaction.
	Least = 500e6
	// Each core that is at work holds about this much in buffers.
	perCore = 128 << 20
	// The program's code and SQLite's pages are outside Go's heap.
	outsideHeap = 96 << 20
)

// Budget returns Go's memory limit if one is set, or else four fifths of the
// container's, or else half of the machine's memory.
func Budget() int64 {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return limit
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		return int64(limit / 5 * 4)
	}
	if all, err := memlimit.FromSystem(); err == nil {
		return int64(all / 2)
	}
	return 4 * Least
}

// Limit holds the process to a budget: it has the collector keep to it, and
// leaves idle the cores that it has no buffers for.
func Limit(bytes int64) {
	debug.SetMemoryLimit(max(bytes-outsideHeap, bytes/2))
	if cores := max(int(bytes/perCore), 1); cores < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(cores)
	}
}
