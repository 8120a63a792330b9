package writer

// A budget is the bytes that the process may take. The shares that it gives out
// leave a third for decoding, uploads, compaction and the collector.
type budget int64

// index is the index's share, in bytes.
func (b budget) index() int64 { return int64(b) * 2 / 5 }

// batchRows is how many of a commit's keys are held in memory: to rebase from,
// and to be looked for in one pass over cold files. Each takes about 90 bytes.
func (b budget) batchRows() int { return int(min(b/512, 8<<20)) + 1 }

// segmentBytes is the most rows in a segment, which becomes one file in each
// partition that it touches.
func (b budget) segmentBytes(partitioned bool) int {
	if partitioned {
		return int(min(b/20, 256<<20))
	}
	return int(min(b/32, 64<<20))
}
