package snapshot

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A FileSet is the files of one snapshot, arranged to say which deletes apply
// to which data. It moves to another snapshot by reading only the manifests
// that differ, so it needs no history between the two. The zero value is empty.
type FileSet struct {
	View *View
	// Keep, if set, limits the set to what may hold matching rows.
	Keep Pruner

	manifests map[manifestKey]*Manifest
	data      map[string]*mor.File
	// Deletes are filed under their one target, or else their partition, or
	// else, if they apply everywhere, under "".
	deletes map[string][]*mor.File
}

// A Pruner says what may hold rows of interest.
type Pruner interface {
	MayMatch(column func(*types.Field) types.Range) bool
	MayMatchPartitions(spec *types.Spec, field func(i int) types.Range) bool
}

// MayHold reports whether a data file may have rows that p wants.
func MayHold(p Pruner, f *mor.File) bool {
	return p == nil || InPartitions(p, f) && p.MayMatch(f.Range)
}

// InPartitions reports whether a file's partition may have rows that p wants.
func InPartitions(p Pruner, f *mor.File) bool {
	spec := f.Partition.Spec
	return p.MayMatchPartitions(spec, func(i int) types.Range { return spec.Fields[i].Result.RangeOf(f.Partition.Values[i]) })
}

// A Diff is the data and delete files that came and went.
type Diff struct{ Added, Removed []*mor.File }

// DataOf returns the data files among files, from old to new.
func DataOf(files []*mor.File) []*mor.File {
	data := slices.DeleteFunc(slices.Clone(files), func(f *mor.File) bool { return !f.IsData() })
	slices.SortFunc(data, OldToNew)
	return data
}

// FileSet returns the snapshot's files that keep wants, or all if it is nil.
func (v *View) FileSet(ctx context.Context, keep Pruner) (*FileSet, error) {
	s := &FileSet{Keep: keep}
	_, err := s.Advance(ctx, v)
	return s, err
}

// Advance moves the set to another view, in any direction. It changes nothing
// if it fails.
func (s *FileSet) Advance(ctx context.Context, to *View) (diff Diff, err error) {
	if s.View != nil && s.View.ID() == to.ID() {
		s.View = to
		return diff, nil
	}
	listed, err := to.Manifests(ctx)
	if err != nil {
		return diff, err
	}
	manifests := map[manifestKey]*Manifest{}
	var fresh []*Manifest
	for _, m := range listed {
		if known := s.manifests[m.key()]; known != nil {
			manifests[m.key()] = known
		} else if (m.live() != 0 || m.Version() == 1) && (s.Keep == nil || s.Keep.MayMatchPartitions(m.spec, func(i int) types.Range { return m.partitions[i] })) {
			manifests[m.key()], fresh = m, append(fresh, m)
		}
	}
	read, err := parallel.Map(ctx, parallel.Requests, fresh, to.Files)
	if err != nil {
		return diff, err
	}

	gone := map[mor.FileID]*mor.File{}
	for key, m := range s.manifests {
		if manifests[key] == nil {
			files, _ := m.files.Peek()
			for _, f := range files {
				if s.wants(f) {
					gone[f.ID()] = f
					s.remove(f)
				}
			}
		}
	}
	if s.data == nil {
		s.data, s.deletes = map[string]*mor.File{}, map[string][]*mor.File{}
	}
	for _, files := range read {
		for _, f := range files {
			if !s.wants(f) {
				continue
			}
			if s.add(f); gone[f.ID()] == nil {
				diff.Added = append(diff.Added, f)
			}
			delete(gone, f.ID())
		}
	}
	diff.Removed = slices.Collect(maps.Values(gone))
	s.View, s.manifests = to, manifests
	return diff, nil
}

func (s *FileSet) wants(f *mor.File) bool {
	if f.IsData() {
		return MayHold(s.Keep, f)
	}
	return s.Keep == nil || InPartitions(s.Keep, f)
}

// ScopeOf returns what a delete file is filed under.
func ScopeOf(deletes *mor.File) string {
	switch {
	case deletes.Target != "":
		return deletes.Target
	case deletes.IsEquality() && deletes.Partition.Spec.Stored.IsUnpartitioned():
		return ""
	}
	return deletes.Partition.Key
}

func (s *FileSet) add(f *mor.File) {
	if f.IsData() {
		s.data[f.Path] = f
	} else {
		s.deletes[ScopeOf(f)] = append(s.deletes[ScopeOf(f)], f)
	}
}

func (s *FileSet) remove(f *mor.File) {
	if f.IsData() {
		delete(s.data, f.Path)
		return
	}
	scope := ScopeOf(f)
	if s.deletes[scope] = slices.DeleteFunc(s.deletes[scope], func(d *mor.File) bool { return d == f }); len(s.deletes[scope]) == 0 {
		delete(s.deletes, scope)
	}
}

// Find returns the data file at that path, or nil.
func (s *FileSet) Find(path string) *mor.File { return s.data[path] }

// Data returns the data files, from old to new.
func (s *FileSet) Data() []*mor.File { return slices.SortedFunc(maps.Values(s.data), OldToNew) }

// Deletes returns the delete files and vectors, from old to new.
func (s *FileSet) Deletes() []*mor.File {
	all := slices.Concat(slices.Collect(maps.Values(s.deletes))...)
	slices.SortFunc(all, OldToNew)
	return all
}

// OldToNew orders files by sequence number, and within one commit by name.
func OldToNew(a, b *mor.File) int {
	if a.Sequence != b.Sequence {
		return cmp.Compare(a.Sequence, b.Sequence)
	}
	return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Offset, b.Offset))
}

// Targeting returns the vectors and position deletes that name only this data file.
func (s *FileSet) Targeting(data *mor.File) []*mor.File { return slices.Clone(s.deletes[data.Path]) }

// DeletesFor returns the deletes that a reader must apply to a data file.
func (s *FileSet) DeletesFor(data *mor.File) (found []*mor.File) {
	hasVector := slices.ContainsFunc(s.deletes[data.Path], (*mor.File).IsVector)
	for _, scope := range [...]string{data.Path, data.Partition.Key, ""} {
		for _, d := range s.deletes[scope] {
			// A vector holds all the position deletes that came before it.
			if (!hasVector || d.IsVector() || d.IsEquality()) && d.MayDeleteFrom(data) {
				found = append(found, d)
			}
		}
	}
	return found
}

// Touched returns the set's data files whose deletes the diff may have changed.
func (s *FileSet) Touched(diff Diff) []*mor.File {
	touched, scopes := map[string]*mor.File{}, map[string][]*mor.File{}
	for _, d := range slices.Concat(diff.Added, diff.Removed) {
		if d.IsData() {
			continue
		}
		if d.Target == "" {
			scopes[ScopeOf(d)] = append(scopes[ScopeOf(d)], d)
		} else if f := s.data[d.Target]; f != nil {
			touched[f.Path] = f
		}
	}
	if len(scopes) > 0 {
		for _, f := range s.data {
			applies := func(d *mor.File) bool { return d.MayDeleteFrom(f) }
			if slices.ContainsFunc(scopes[f.Partition.Key], applies) || slices.ContainsFunc(scopes[""], applies) {
				touched[f.Path] = f
			}
		}
	}
	return slices.SortedFunc(maps.Values(touched), OldToNew)
}

// Dead returns the dead rows of each of the given data files.
func (s *FileSet) Dead(ctx context.Context, reader *mor.DeleteReader, files []*mor.File) ([]*mor.Mask, error) {
	return parallel.Map(ctx, parallel.Requests, files, func(ctx context.Context, f *mor.File) (*mor.Mask, error) {
		return reader.Dead(ctx, f, s.DeletesFor(f))
	})
}
