package writer

import "github.com/nilas-io/nilas/mor"

// A budget is the bytes that the process may take. The shares that it gives out
// leave a third for decoding, uploads, compaction and the collector.
type budget int64

// index is the index's share, in bytes.
func (b budget) index() int64 { return int64(b) * 2 / 5 }

// batchRows is how many keys may wait for one probe, and how many changes to the
// index can be undone. Each takes about 35 bytes.
func (b budget) batchRows() int { return int(min(b/448, 8<<20)) + 1 }

// keptRows is how many of a commit's keys are kept for a rebase. The rest are read back.
func (b budget) keptRows() int64 { return int64(min(b.batchRows(), 1<<20)) }

// segmentBytes is the most rows in a segment, which becomes one file in each
// partition that it touches.
func (b budget) segmentBytes(partitioned bool) int {
	if partitioned {
		return int(min(b/20, 256<<20))
	}
	return int(min(b/32, mor.GroupBytes))
}
