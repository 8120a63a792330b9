package snapshot

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
)

// Reached are the files that kept snapshots need, by their last name alone, so
// that a file counts as in use however its location is spelled.
type Reached map[string][]storage.Entry

// has reports whether the very file at that path below a table is reached.
func (r Reached) has(tableLocation, relative string) bool {
	bare := func(location string) string {
		_, rest, _ := strings.Cut(location, ":")
		return strings.TrimLeft(cmp.Or(rest, location), "/")
	}
	return slices.ContainsFunc(r[path.Base(relative)], func(e storage.Entry) bool { return bare(e.Location) == bare(tableLocation)+"/"+relative })
}

// Bytes returns the files' size, as far as the metadata gives it.
func (r Reached) Bytes() (total int64) {
	for _, namesakes := range r {
		for _, e := range namesakes {
			total += e.Size
		}
	}
	return total
}

// Reach returns every file that a kept snapshot needs. Tombstones count if a
// state names them, not if they are only pinned.
func (v *View) Reach(ctx context.Context) (Reached, error) {
	var mu sync.Mutex
	reached := Reached{}
	add := func(location string, size int64) (first bool) {
		mu.Lock()
		defer mu.Unlock()
		name := path.Base(location)
		first = !slices.ContainsFunc(reached[name], func(e storage.Entry) bool { return e.Location == location })
		if first {
			reached[name] = append(reached[name], storage.Entry{Location: location, Size: size})
		}
		return first
	}
	add(v.location, 0)
	for entry := range v.meta.PreviousFiles() {
		add(entry.MetadataFile, 0)
	}
	for location := range statisticsFiles(v.meta) {
		add(location, 0)
	}
	snapshots := v.meta.Snapshots()
	return reached, parallel.Do(ctx, parallel.Requests/4, len(snapshots), func(ctx context.Context, i int) error {
		return v.reachFrom(ctx, &snapshots[i], add)
	})
}

func (v *View) reachFrom(ctx context.Context, s *table.Snapshot, add func(string, int64) bool) error {
	view := v.Of(s)
	add(s.ManifestList, 0)
	manifests, err := view.Manifests(ctx)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		if !add(m.FilePath(), m.Length()) || isPin(s) {
			continue
		}
		files, err := view.Files(ctx, m)
		if err != nil {
			return err
		}
		for _, f := range files {
			add(f.Path, f.Size)
		}
	}
	if isPin(s) {
		return nil
	}
	state, err := view.State()
	for _, t := range state.Tombstones {
		add(view.TombstoneFile(t).Path, t.Size)
	}
	if errors.Is(err, ErrStateLost) {
		return nil
	}
	return err
}
