package mor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
)

// WritePositions writes a position-delete file, sorted as the spec asks, for
// data files of one partition.
func WritePositions(ctx context.Context, store storage.Creator, path string, deletions []Deletion) (*File, error) {
	deletions = slices.SortedFunc(slices.Values(deletions), func(a, b Deletion) int { return cmp.Compare(a.Data.Path, b.Data.Path) })
	first, last := deletions[0].Data, deletions[len(deletions)-1].Data
	w, err := Create(ctx, store, path, Layout{Schema: positionSchema, Partition: first.Partition})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	batch := types.NewVector(positionSchema)
	for i, d := range deletions {
		path := []byte(d.Data.Path)
		left := d.Rows.Count()
		for position := range d.Rows.All() {
			batch.Children[0].AppendBytes(path)
			batch.Children[1].AppendWord(int64(position))
			batch.EndNested()
			if left--; len(batch.Children[0].Data) >= GroupBytes || left == 0 && i == len(deletions)-1 {
				if err := w.Write(ctx, batch, types.Sequence(nil, 0, batch.Len())); err != nil {
					return nil, err
				}
				batch.Reset(positionSchema)
			}
		}
	}
	file, err := w.Close()
	if err != nil {
		return nil, err
	}
	// Engines match deletes to data files by these bounds, so they are not cut.
	paths := &file.Columns[1]
	file.Content, paths.Lower, paths.Upper = iceberg.EntryContentPosDeletes, []byte(first.Path), []byte(last.Path)
	file.FindTarget()
	return file, nil
}

// A DeleteReader finds the dead rows of data files, reading each position or
// equality delete file once. It serves one snapshot and its descendants.
type DeleteReader struct {
	source *Source

	mu         sync.Mutex
	positions  map[string]*positionFile
	equalities map[string]*equalitySet
}

// A positionFile is the rows that a file deletes, by data file.
type positionFile = parallel.Lazy[map[string][]uint32]

// An equalitySet merges the equality deletes of one partition on one list of
// columns, so that a row is looked up once however many files there are.
type equalitySet struct {
	mu     sync.RWMutex
	read   map[string]bool
	latest map[string]int64 // the greatest sequence number that deletes each key
}

// Deletes returns an empty DeleteReader.
func (s *Source) Deletes() *DeleteReader {
	return &DeleteReader{source: s, positions: map[string]*positionFile{}, equalities: map[string]*equalitySet{}}
}

// Forget drops what was read from a delete file that has left the table.
func (d *DeleteReader) Forget(file *File) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.positions, file.Path); file.IsEquality() {
		clear(d.equalities)
	}
}

func entryOf[T any](mu *sync.Mutex, m map[string]*T, key string) *T {
	mu.Lock()
	defer mu.Unlock()
	if m[key] == nil {
		m[key] = new(T)
	}
	return m[key]
}

// Dead returns the rows of data that the delete files which apply to it remove.
func (d *DeleteReader) Dead(ctx context.Context, data *File, deletes []*File) (dead *Mask, err error) {
	dead = new(Mask)
	equalities := map[string][]*File{}
	for _, file := range deletes {
		switch {
		case file.IsVector():
			vector, err := d.source.readVector(ctx, file, data)
			if err != nil || len(deletes) == 1 {
				return vector, err
			}
			dead = dead.Union(vector)
		case file.IsEquality():
			scope := fmt.Sprint(file.EqualityIDs, file.Partition.Key)
			equalities[scope] = append(equalities[scope], file)
		default:
			rows, err := d.readPositions(ctx, file)
			if err != nil {
				return nil, err
			}
			for _, position := range rows[data.Path] {
				if int64(position) < data.Rows {
					dead.Set(position)
				}
			}
		}
	}
	for scope, files := range equalities {
		if err := d.applyEqualities(ctx, entryOf(&d.mu, d.equalities, scope), files, data, dead); err != nil {
			return nil, err
		}
	}
	return dead, nil
}

func (d *DeleteReader) readPositions(ctx context.Context, file *File) (map[string][]uint32, error) {
	if file.Target != "" { // nobody else will ask for it
		return d.scanPositions(ctx, file)
	}
	return entryOf(&d.mu, d.positions, file.Path).Get(ctx, func() (map[string][]uint32, error) { return d.scanPositions(ctx, file) })
}

func (d *DeleteReader) scanPositions(ctx context.Context, file *File) (map[string][]uint32, error) {
	rows := map[string][]uint32{}
	err := d.source.Scan(ctx, file, positionSchema, nil, func(batch *types.Vector, _ []uint32) error {
		paths, positions := batch.Children[0], batch.Children[1].Words
		for i := 0; i < len(positions); {
			path := string(paths.Bytes(i))
			run := rows[path]
			for ; i < len(positions) && string(paths.Bytes(i)) == path; i++ {
				run = append(run, uint32(positions[i]))
			}
			rows[path] = run
		}
		return nil
	})
	return rows, err
}

func (d *DeleteReader) applyEqualities(ctx context.Context, set *equalitySet, files []*File, data *File, dead *Mask) error {
	ids := files[0].EqualityIDs
	schema := d.source.Columns(ids)
	if schema == nil {
		return &Error{files[0].Path, fmt.Errorf("it deletes by columns %v, which no schema of the table has", ids)}
	}
	eachKey := func(file *File, skip *Mask, visit func(key []byte, position uint32)) error {
		var key []byte
		return d.source.Scan(ctx, file, schema, skip, func(batch *types.Vector, positions []uint32) error {
			columns := make([]*types.Vector, len(ids))
			for i, id := range ids {
				columns[i] = batch.Find(id)
			}
			for i, position := range positions {
				key = types.AppendRowKey(key[:0], columns, i)
				visit(key, position)
			}
			return nil
		})
	}
	for _, file := range files {
		if err := set.add(file, eachKey); err != nil {
			return err
		}
	}
	set.mu.RLock()
	defer set.mu.RUnlock()
	return eachKey(data, dead.Union(nil), func(key []byte, position uint32) {
		if set.latest[string(key)] > data.Sequence {
			dead.Set(position)
		}
	})
}

func (s *equalitySet) add(file *File, eachKey func(*File, *Mask, func([]byte, uint32)) error) error {
	s.mu.RLock()
	known := s.read[file.Path]
	s.mu.RUnlock()
	if known {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.read == nil {
		s.read, s.latest = map[string]bool{}, map[string]int64{}
	}
	if s.read[file.Path] {
		return nil
	}
	err := eachKey(file, nil, func(key []byte, _ uint32) {
		if s.latest[string(key)] < file.Sequence {
			s.latest[string(key)] = file.Sequence
		}
	})
	s.read[file.Path] = err == nil
	return err
}
