package compaction

import (
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

const (
	// runBytes of rows are sorted in memory, few enough that a column stays in
	// the cache. More go to a temporary file in runs.
	runBytes = 8 << 20
	// blockBytes of each run are in memory while they are merged.
	blockBytes = 128 << 10
	mostPiles  = 4
)

// An externalSort orders any number of rows in bounded memory. Several
// goroutines may add rows, and then one drains it.
type externalSort struct {
	schema *types.Field
	// A goroutine takes a pile for as long as it adds to it.
	piles chan *pile

	mu      sync.Mutex
	spill   *os.File
	spilled int64
	runs    []*run
}

// A pile is rows that are in no run yet, and the buffers for making one.
type pile struct {
	sorter
	rows   *types.Vector
	sorted types.Vector
	bytes  []byte
	blocks []types.Vector // for the merge
}

// A run is sorted rows in the spill file, and the block of them in hand.
type run struct {
	at      int64
	starts  []int64 // from there, of each unread block and of the end
	block   *types.Vector
	vectors []*types.Vector
	next    int
}

var (
	piles     parallel.Pool[pile]
	rowGroups parallel.Pool[types.Vector]
)

func newRowGroup(schema *types.Field) *types.Vector {
	v := rowGroups.Get()
	v.Reset(schema)
	return v
}

// newExternalSort returns a sort that the caller closes.
func newExternalSort(schema *types.Field, columns []sortColumn) *externalSort {
	e := &externalSort{schema: schema, piles: make(chan *pile, min(parallel.Cores(), mostPiles))}
	for range cap(e.piles) {
		p := piles.Get()
		p.columns, p.rows = columns, newRowGroup(schema)
		e.piles <- p
	}
	return e
}

// add has a function append rows.
func (e *externalSort) add(appendTo func(*types.Vector)) error {
	p := <-e.piles
	defer func() { e.piles <- p }()
	appendTo(p.rows)
	if reserve(p.rows); p.rows.Size() < runBytes {
		return nil
	}
	return e.spillRun(p)
}

// reserve makes a whole row group's room for rows that seem set to need it.
func reserve(rows *types.Vector) {
	if size := rows.Size(); size >= runBytes/4 && size < 2*runBytes {
		rows.Reserve(mor.GroupBytes)
	}
}

func (e *externalSort) spillRun(p *pile) (err error) {
	p.sorted.Reset(e.schema)
	p.sorted.AppendRows(p.rows, p.sort(p.rows))
	r, rows := &run{starts: []int64{0}}, p.sorted.Len()
	p.bytes = slices.Grow(p.bytes[:0], runBytes+runBytes/4)
	for from, step := 0, rows*blockBytes/p.sorted.Size()+1; from < rows; from += step {
		p.bytes = p.sorted.Dump(p.bytes, from, min(from+step, rows))
		r.starts = append(r.starts, int64(len(p.bytes)))
	}
	if err = e.place(r, len(p.bytes)); err == nil {
		_, err = e.spill.WriteAt(p.bytes, r.at)
	}
	if p.rows.Reset(e.schema); err != nil {
		return fmt.Errorf("sorting in the temporary folder: %w", err)
	}
	return nil
}

// place finds room in the spill file for a new run.
func (e *externalSort) place(r *run, size int) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spill == nil {
		if e.spill, err = os.CreateTemp("", "nilas-sort-"); err != nil {
			return err
		}
		_ = os.Remove(e.spill.Name()) // so that it goes with the process
	}
	r.at, e.spilled, e.runs = e.spilled, e.spilled+int64(size), append(e.runs, r)
	return nil
}

// drain hands emit batches of about a row group, each with its rows in order.
// One batch's rows come after the last one's, and it is emit's to recycle.
//
// Runs are merged a block at a time, not a row: whatever does not pass the least
// of the blocks' last rows can be sent on, since no row still on disk comes before it.
func (e *externalSort) drain(emit func(batch *types.Vector, rows []uint32) error) error {
	p, err := e.lastPile()
	defer piles.Put(p)
	if err != nil {
		return err
	}
	p.blocks, _ = types.Extend(p.blocks[:0], len(e.runs))
	for i, r := range e.runs {
		r.block = &p.blocks[i]
		r.block.Reset(e.schema)
	}
	for batch := p.rows; ; {
		least, err := e.refill(p)
		if err != nil {
			return fmt.Errorf("reading back sorted rows: %w", err)
		}
		for _, r := range e.runs {
			end := sort.Search(r.block.Len(), func(i int) bool { return p.compare(r.vectors, i, least.vectors, least.block.Len()-1) > 0 })
			if end > r.next {
				batch.AppendRange(r.block, r.next, end)
				r.next = end
			}
		}
		if reserve(batch); least == nil || batch.Size() >= mor.GroupBytes {
			if err := emit(batch, slices.Clone(p.sort(batch))); err != nil || least == nil {
				return err
			}
			batch = newRowGroup(e.schema)
		}
	}
}

// lastPile takes a pile for the merge. It has every row if none has been
// spilled, and otherwise none.
func (e *externalSort) lastPile() (last *pile, err error) {
	var all []*pile
	var spilling errgroup.Group
	for spilled := len(e.runs) > 0; len(e.piles) > 0; {
		p := <-e.piles
		if all = append(all, p); spilled {
			spilling.Go(func() error { return e.spillRun(p) })
		}
	}
	err = spilling.Wait()
	for _, p := range all[1:] {
		all[0].rows.AppendRange(p.rows, 0, p.rows.Len())
		p.release()
	}
	return all[0], err
}

func (p *pile) release() {
	rowGroups.Put(p.rows)
	piles.Put(p)
}

// refill gives each run that has more rows a block with some left, and returns
// the run whose block ends first.
func (e *externalSort) refill(p *pile) (least *run, err error) {
	e.runs = slices.DeleteFunc(e.runs, func(r *run) bool { return r.next == r.block.Len() && len(r.starts) == 1 })
	for _, r := range e.runs {
		if r.next == r.block.Len() {
			p.bytes, _ = types.Extend(p.bytes[:0], int(r.starts[1]-r.starts[0]))
			if _, err := e.spill.ReadAt(p.bytes, r.at+r.starts[0]); err != nil {
				return nil, err
			}
			r.block.Load(p.bytes)
			r.starts, r.next, r.vectors = r.starts[1:], 0, p.vectors(r.block)
		}
		if least == nil || p.compare(r.vectors, r.block.Len()-1, least.vectors, least.block.Len()-1) < 0 {
			least = r
		}
	}
	return least, nil
}

func (e *externalSort) close() {
	if e.spill != nil {
		_ = e.spill.Close()
	}
	for len(e.piles) > 0 {
		(<-e.piles).release()
	}
}
