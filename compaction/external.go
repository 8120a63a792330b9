package compaction

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/nilas-io/nilas/internal/types"
)

const (
	// runBytes of rows are sorted in memory, few enough to stay in the cache.
	// More go to a temporary file in runs.
	runBytes = 16 << 20
	// blockBytes of each run are in memory while they are merged.
	blockBytes = 256 << 10
)

// An externalSort orders any number of rows in bounded memory.
type externalSort struct {
	sorter
	buffer, block types.Vector

	spill   *os.File
	spilled int64
	runs    []*run
}

// A run is sorted rows in the spill file, and the block of them in hand.
type run struct {
	in      *bufio.Reader
	blocks  int
	block   types.Vector
	vectors []*types.Vector
	next    int
}

func (e *externalSort) reset(schema *types.Field, columns []sortColumn) {
	e.buffer.Reset(schema)
	e.columns = columns
}

// added sees to the rows that have been appended to e.buffer.
func (e *externalSort) added() error {
	if e.buffer.Size() < runBytes {
		return nil
	}
	if err := e.spillRun(); err != nil {
		return fmt.Errorf("sorting in the temporary folder: %w", err)
	}
	return nil
}

func (e *externalSort) spillRun() (err error) {
	if e.spill == nil {
		if e.spill, err = os.CreateTemp("", "nilas-sort-"); err != nil {
			return err
		}
		_ = os.Remove(e.spill.Name()) // so that it goes with the process
	}
	out, r := bufio.NewWriter(e.spill), new(run)
	for rows := range slices.Chunk(e.sort(&e.buffer), e.buffer.Len()*blockBytes/e.buffer.Size()+1) {
		e.block.Reset(e.buffer.Field)
		e.block.AppendRows(&e.buffer, rows)
		e.block.Dump(out)
		r.blocks++
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := e.spill.Seek(0, io.SeekCurrent)
	r.in = bufio.NewReader(io.NewSectionReader(e.spill, e.spilled, end-e.spilled))
	e.runs, e.spilled = append(e.runs, r), end
	e.buffer.Reset(e.buffer.Field)
	return err
}

// drain calls emit with all the rows in order.
//
// Runs are merged a block at a time, not a row: whatever does not pass the least
// of the blocks' last rows can be sorted and sent on, since no row still on disk
// comes before it.
func (e *externalSort) drain(emit func(batch *types.Vector, rows []uint32) error) error {
	if len(e.runs) == 0 {
		return emit(&e.buffer, e.sort(&e.buffer))
	}
	if e.buffer.Len() > 0 {
		if err := e.spillRun(); err != nil {
			return err
		}
	}
	for {
		least, err := e.refill()
		if err != nil || least == nil {
			return err
		}
		e.buffer.Reset(e.buffer.Field)
		for _, r := range e.runs {
			end := sort.Search(r.block.Len(), func(i int) bool { return e.compare(r.vectors, i, least.vectors, least.block.Len()-1) > 0 })
			if end > r.next {
				e.buffer.AppendRange(&r.block, r.next, end)
				r.next = end
			}
		}
		if err := emit(&e.buffer, e.sort(&e.buffer)); err != nil {
			return err
		}
	}
}

// refill gives each run that has more rows a block with some left, and returns
// the run whose block ends first.
func (e *externalSort) refill() (least *run, err error) {
	e.runs = slices.DeleteFunc(e.runs, func(r *run) bool { return r.next == r.block.Len() && r.blocks == 0 })
	for _, r := range e.runs {
		if r.next == r.block.Len() {
			r.block.Reset(e.buffer.Field)
			if err := r.block.Load(r.in); err != nil {
				return nil, errors.New("reading back sorted rows: " + err.Error())
			}
			r.blocks, r.next, r.vectors = r.blocks-1, 0, e.vectors(&r.block)
		}
		if least == nil || e.compare(r.vectors, r.block.Len()-1, least.vectors, least.block.Len()-1) < 0 {
			least = r
		}
	}
	return least, nil
}

func (e *externalSort) close() {
	if e.spill != nil {
		_ = e.spill.Close()
	}
	e.spill, e.spilled, e.runs = nil, 0, nil
}
