package compaction

import (
	"context"
	"slices"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A step is rewritten groups on their way to one commit.
type step struct {
	files   *snapshot.FileSet
	deletes *mor.DeleteReader
	groups  []*rewritten
	stale   map[string]bool // inputs whose deletes have changed since they were read
}

// catchUp moves to head, and gives up the groups that no longer stand for rows of it.
func (s *step) catchUp(ctx context.Context, head *snapshot.View) error {
	rolledBack := !head.Follows(s.files.View)
	diff, err := s.files.Advance(ctx, head)
	if err != nil {
		return err
	}
	if rolledBack {
		s.deletes = head.Source.Deletes()
	}
	for _, f := range s.files.Touched(diff) {
		s.stale[f.Path] = true
	}
	s.groups = slices.DeleteFunc(s.groups, func(g *rewritten) bool {
		return slices.ContainsFunc(g.Files, func(f *mor.File) bool { return s.files.Find(f.Path) == nil }) || slices.ContainsFunc(g.outputs, head.TooOld)
	})
	var inputs []*mor.File
	var masks []**mor.Mask
	for _, g := range s.groups {
		for i, f := range g.Files {
			if s.stale[f.Path] {
				inputs, masks = append(inputs, f), append(masks, &g.isDead[i])
			}
		}
	}
	dead, err := s.files.Dead(ctx, s.deletes, inputs)
	if err != nil {
		return err
	}
	for i, mask := range masks {
		*mask = dead[i]
	}
	clear(s.stale)
	s.groups = slices.DeleteFunc(s.groups, func(g *rewritten) bool {
		for i := range g.Files {
			if g.wasDead[i].Minus(g.isDead[i]).Count() > 0 { // a rollback has revived rows that were left out
				return true
			}
		}
		// The outputs claim their snapshot's sequence number, which a head that has gone back has not reached.
		return len(g.outputs) > 0 && g.outputs[0].Sequence > head.Sequence()
	})
	return nil
}

// rebase returns the change that swaps the groups' inputs for their outputs.
func (s *step) rebase(ctx context.Context, head *snapshot.View) (_ *snapshot.Change, err error) {
	change := &snapshot.Change{Reason: "compaction", Rewrite: true}
	if change.State, err = head.State(); err != nil || change.State.Paused {
		return nil, err
	}
	if err := s.catchUp(ctx, head); err != nil {
		return nil, err
	}
	var carried []mor.Deletion
	leaving, partitions := map[string]bool{}, map[string]bool{}
	for _, g := range s.groups {
		partitions[g.Partition.Key] = true
		for i, f := range g.Files {
			if leaving[f.Path] = true; g.Expired {
				change.Reason, change.Rewrite = "time to live", false
				change.Counts.Removed += f.Rows - int64(g.isDead[i].Count())
			}
		}
		change.Added, change.Removed = append(change.Added, g.outputs...), append(change.Removed, g.Files...)
		carried = append(carried, g.carry()...)
	}
	staying := slices.DeleteFunc(s.files.Data(), func(f *mor.File) bool { return leaving[f.Path] })
	change.Removed = append(change.Removed, s.useless(slices.Concat(staying, change.Added), partitions)...)
	folded, err := s.fold(ctx, change, staying, partitions)
	if err != nil {
		return nil, err
	}
	tombstones := len(change.State.Tombstones)
	change.State.Tombstones = head.Settings.LiveTombstones(change.State.Tombstones)
	if len(change.Removed) == 0 && len(change.State.Tombstones) == tombstones {
		return nil, nil
	}
	return change, change.AddDeletes(ctx, head, append(carried, folded...), snapshot.ByDataFile)
}

// carry returns, as rows of the outputs, what has died in the inputs since they were read.
func (g *rewritten) carry() (deletions []mor.Deletion) {
	var died mor.Mask
	first := uint32(0)
	for i, f := range g.Files {
		for position := range g.isDead[i].Minus(g.wasDead[i]).All() {
			died.Set(first + position)
		}
		first += uint32(f.Rows)
	}
	if died.Count() == 0 {
		return nil
	}
	origins := g.origins
	for _, f := range g.outputs {
		dead := new(mor.Mask)
		for position, origin := range origins[:f.Rows] {
			if died.Has(origin) {
				dead.Set(uint32(position))
			}
		}
		if origins = origins[f.Rows:]; dead.Count() > 0 {
			deletions = append(deletions, mor.Deletion{Data: f, Rows: dead})
		}
	}
	return deletions
}

// useless returns the delete files that the data will have no need of, counting
// the shared position deletes of the partitions that are to be folded.
func (s *step) useless(data []*mor.File, folded map[string]bool) []*mor.File {
	paths, oldest := map[string]bool{}, map[string]int64{}
	for _, f := range data {
		paths[f.Path] = true
		for _, scope := range []string{f.Partition.Key, ""} {
			if sequence, ok := oldest[scope]; !ok || f.Sequence < sequence {
				oldest[scope] = f.Sequence
			}
		}
	}
	return slices.DeleteFunc(s.files.Deletes(), func(d *mor.File) (needed bool) {
		if d.Target != "" {
			return paths[d.Target]
		}
		sequence, hasData := oldest[snapshot.ScopeOf(d)]
		if d.IsEquality() {
			return hasData && sequence < d.Sequence
		}
		return hasData && sequence <= d.Sequence && !folded[d.Partition.Key]
	})
}

// fold returns what the partitions' shared position deletes say of the files
// that stay, so that each gets deletes of its own, whose count is then exact.
func (s *step) fold(ctx context.Context, change *snapshot.Change, staying []*mor.File, partitions map[string]bool) ([]mor.Deletion, error) {
	type job struct {
		data    *mor.File
		deletes []*mor.File
	}
	var jobs []job
	for _, f := range staying {
		if !partitions[f.Partition.Key] {
			continue
		}
		shared := slices.DeleteFunc(s.files.DeletesFor(f), func(d *mor.File) bool { return !isShared(d) })
		if own := s.files.Targeting(f); len(shared) > 0 && (len(own) >= mergeFiles || s.files.View.FormatVersion() >= 3) {
			shared, change.Removed = append(shared, own...), append(change.Removed, own...)
		}
		if len(shared) > 0 {
			jobs = append(jobs, job{f, shared})
		}
	}
	deletions, err := parallel.Map(ctx, parallel.Requests, jobs, func(ctx context.Context, j job) (mor.Deletion, error) {
		rows, err := s.deletes.Dead(ctx, j.data, j.deletes)
		return mor.Deletion{Data: j.data, Rows: rows}, err
	})
	return slices.DeleteFunc(deletions, func(d mor.Deletion) bool { return d.Rows.Count() == 0 }), err
}
