package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/memory"
	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A Verdict is what Verify found.
type Verdict struct {
	Rows, Files int64
	// Faults has the first few of each kind.
	Faults []string

	mu    sync.Mutex
	kinds map[string]int
}

func (v *Verdict) fault(format string, arguments ...any) {
	const most = 10
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.kinds[format]++; v.kinds[format] <= most {
		v.Faults = append(v.Faults, fmt.Sprintf(format, arguments...))
	} else if v.kinds[format] == most+1 {
		v.Faults = append(v.Faults, "and more like that")
	}
}

// failed notes an error as a fault of the table, unless it is one of the run.
func (v *Verdict) failed(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, storage.ErrUnavailable) {
		return err
	}
	v.fault("%v", err)
	return nil
}

// Verify checks that every kept snapshot's files are there; and in the given
// one, that every row can be read, no key is live twice, no data file has two
// vectors, and the totals agree.
func Verify(ctx context.Context, view *snapshot.View) (*Verdict, error) {
	v := &Verdict{kinds: map[string]int{}}
	if err := v.failed(ctx, v.checkPresence(ctx, view)); err != nil {
		return nil, err
	}
	files, err := view.FileSet(ctx, nil)
	if err == nil {
		v.checkMetadata(files)
		err = v.checkRows(ctx, files)
	}
	return v, v.failed(ctx, err)
}

func (v *Verdict) checkPresence(ctx context.Context, view *snapshot.View) error {
	reached, err := view.Reach(ctx)
	if err != nil {
		return err
	}
	var all []storage.Entry
	for _, namesakes := range reached {
		all = append(all, slices.DeleteFunc(namesakes, func(e storage.Entry) bool { return e.Size == 0 })...)
	}
	v.Files = int64(len(all))
	return parallel.Do(ctx, parallel.Requests, len(all), func(ctx context.Context, i int) error {
		in, err := view.Source.Store.Open(ctx, all[i].Location)
		if err == nil {
			defer in.Close()
			err = in.ReadAt(ctx, make([]byte, 1), all[i].Size-1)
		}
		if err != nil {
			err = &mor.Error{Path: all[i].Location, Err: err}
		}
		return v.failed(ctx, err)
	})
}

func (v *Verdict) checkMetadata(files *snapshot.FileSet) {
	data := files.Data()
	for _, f := range data {
		if vectors := slices.DeleteFunc(files.Targeting(f), func(d *mor.File) bool { return !d.IsVector() }); len(vectors) > 1 {
			v.fault("data file %s has %d deletion vectors", f.Path, len(vectors))
		}
	}
	if s := files.View.Snapshot; s != nil && s.Summary != nil {
		found := snapshot.Tally(slices.Concat(data, files.Deletes()))
		for _, name := range []string{"data-files", "records", "delete-files", "position-deletes", "equality-deletes"} {
			if said := s.Summary.Properties.GetInt64("total-"+name, found[name]); said != found[name] {
				v.fault("the snapshot says total-%s is %d, and its manifests add up to %d", name, said, found[name])
			}
		}
	}
}

// checkRows reads every row. If the keys do not fit in memory, it reads them
// again for each further share of them.
func (v *Verdict) checkRows(ctx context.Context, files *snapshot.FileSet) error {
	view, hasher := files.View, index.NewHasher()
	key, err := view.KeyFields()
	if err != nil {
		return err
	}
	wide, schema, shares := !scan.IsNarrow(key), view.Schema, uint64(1)
	if len(key) > 0 {
		shares += uint64(snapshot.Tally(files.Data())["records"]) / uint64(index.New(wide, false).KeysIn(memory.Budget()/2))
	}
	for share := range shares {
		seen := index.New(wide, false)
		v.Rows = 0
		for b, err := range scan.Batches(ctx, view.Source, scan.Tasks(files, view.Source.Deletes(), files.Data()), scan.Query{Schema: schema}) {
			if err != nil {
				return err
			}
			if v.Rows += int64(b.Rows.Len()); len(key) > 0 {
				columns := b.Rows.Columns(key)
				for i, k := range scan.AppendKeys(nil, hasher, columns) {
					if uint64(uint32(k.Hi))%shares == share && !types.HasNull(columns, i) {
						v.checkKey(seen, k, columns, i)
					}
				}
			}
			b.Release()
		}
		schema = schema.Project(types.IDs(key)...)
	}
	return nil
}

func (v *Verdict) checkKey(seen *index.Index, k index.Key, columns []*types.Vector, row int) {
	if _, slot := seen.Find(k); slot.Found {
		v.fault("key %s is live more than once; nilas compact removes the losers that other engines add", spell(columns, row))
	} else {
		seen.Put(slot, k, index.Entry{File: 1})
	}
}

func spell(key []*types.Vector, row int) string {
	var parts []string
	for _, c := range key {
		parts = append(parts, types.Excerpt(c.AppendText(nil, row)))
	}
	return strings.Join(parts, ", ")
}
