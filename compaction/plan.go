// Package compaction keeps a table quick to read: it merges small files, drops
// dead rows and expired partitions, and then has the old files cleaned up.
//
// Plan decides from metadata alone. A rewrite works from one snapshot and takes
// no lock; as it commits, the deletes that have arrived since are carried over to
// its output, so it never makes a writer start again, and no writer can stop it
// from landing. Any number of workers may run on a table: one that finds its
// input gone gives that group up.
//
// The package serves nilas's own packages, and its API may change in any release.
package compaction

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

const (
	// Small files are merged when the result is at least growth times the largest,
	// so a row is rewritten about log8 of (target size / first size) times.
	growth = 8
	// Below this size a file costs more to open than to rewrite, and mergeFiles
	// of them are merged whatever their sizes.
	tinyBytes  = 64 << 10
	mergeFiles = 4
	// groupRows bounds what a rewrite must remember of where each row went.
	groupRows = 16 << 20

	// A partition cannot wait for the schedule with more files to merge than this,
	// or with more dead rows in files past their share.
	urgentFiles    = 16
	urgentDeadRows = 1000
)

// A Policy is all that Plan knows besides the files.
type Policy struct {
	TargetBytes int64
	// DeadShare is how much of a partition may be dead.
	DeadShare float64
	// Full asks for every partition to be rewritten, unless nothing would change.
	Full bool
	// ExpireBefore, unless zero, drops the partitions that end by then.
	ExpireBefore time.Time
	// Files with a sequence number above Checked may repeat a key, and are left
	// until a writer has resolved them.
	Checked int64
	Spec    *types.Spec
}

// A Group is data files of one partition to rewrite together.
type Group struct {
	Partition types.Partition
	// Files may be empty, to fold only the partition's position deletes.
	Files  []*mor.File
	Reason string
	// Expired says to drop the files instead.
	Expired bool
	// Urgent says that the group should not wait for the schedule.
	Urgent bool
	// Rows counts the dead too. LiveBytes is an estimate.
	Rows, DeadRows, LiveBytes int64
}

// A candidate is a data file and an estimate of what is dead in it.
type candidate struct {
	*mor.File
	dead     int64
	equality bool
}

func (c candidate) exceeds(share float64) bool { return float64(c.dead) >= share*float64(c.Rows) }

func (c candidate) liveBytes() int64 {
	return int64(float64(c.Size) * float64(c.Rows-c.dead) / float64(max(c.Rows, 1)))
}

// Plan returns what is worth doing, the most pressing first. It reads nothing. A
// partition that is left alone once is left alone until it changes.
func Plan(files *snapshot.FileSet, policy Policy) (groups []Group) {
	partitions := map[string][]*mor.File{}
	for _, f := range files.Data() {
		if f.Sequence <= policy.Checked {
			partitions[f.Partition.Key] = append(partitions[f.Partition.Key], f)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		candidates, shared := estimate(files, partitions[key])
		groups = append(groups, planPartition(candidates, shared, policy)...)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.gain(), a.gain()) })
	return groups
}

// gain is what readers are spared for each byte that is rewritten.
func (g Group) gain() float64 {
	const rowsPerOpen = 10_000
	return float64(g.DeadRows+rowsPerOpen*int64(len(g.Files))) / float64(g.LiveBytes+tinyBytes)
}

// estimate counts a partition's dead rows, and the position-delete files that
// several data files share. The rows of those are spread evenly.
func estimate(files *snapshot.FileSet, data []*mor.File) (candidates []candidate, shared int) {
	applying, covered := make([][]*mor.File, len(data)), map[*mor.File]int64{}
	for i, f := range data {
		applying[i] = files.DeletesFor(f)
		for _, d := range applying[i] {
			if isShared(d) {
				covered[d] += f.Rows
			}
		}
	}
	for i, f := range data {
		c := candidate{File: f}
		for _, d := range applying[i] {
			switch {
			case d.IsEquality():
				c.equality = true
			case isShared(d):
				c.dead += d.Rows * f.Rows / max(covered[d], 1)
			default:
				c.dead += d.Rows
			}
		}
		c.dead = min(c.dead, f.Rows)
		candidates = append(candidates, c)
	}
	return candidates, len(covered)
}

func isShared(deletes *mor.File) bool { return deletes.Target == "" && !deletes.IsEquality() }

func planPartition(all []candidate, shared int, policy Policy) []Group {
	partition := all[0].Partition
	if end, ok := PartitionEnd(partition); ok && !end.After(policy.ExpireBefore) && !policy.ExpireBefore.IsZero() {
		g := newGroup(all, "past the time to live")
		g.Expired, g.LiveBytes = true, 0
		return []Group{g}
	}
	oldSpec := partition.Spec.Stored.ID() != policy.Spec.Stored.ID()
	// Waiting until the partition as a whole is due spares readers nearly as much
	// as rewriting each file at its own share would, and rewrites a third less.
	dirtyShare := max(policy.DeadShare, 0.5)
	if whole := newGroup(all, ""); float64(whole.DeadRows) >= policy.DeadShare*float64(whole.Rows) {
		dirtyShare = policy.DeadShare * 0.87
	}
	var chosen, small []candidate
	var deadRows int64
	for _, c := range all {
		switch compacted := c.Sequence != c.FileSequence; {
		case c.equality || c.exceeds(dirtyShare):
			chosen, deadRows = append(chosen, c), deadRows+c.dead
		case policy.Full && (c.dead > 0 || oldSpec || !compacted):
			chosen = append(chosen, c)
		case c.liveBytes() < policy.TargetBytes/2:
			small = append(small, c)
		}
	}
	dirty := len(chosen)
	if policy.Full && dirty+len(small) > 1 {
		chosen = append(chosen, small...)
	} else {
		chosen = append(chosen, worthMerging(small, chosen, policy.TargetBytes)...)
	}
	if len(chosen) == 0 && shared >= mergeFiles {
		return []Group{{Partition: partition, Reason: fmt.Sprintf("%d position-delete files", shared), Urgent: shared > urgentFiles}}
	}
	groups := pack(chosen, dirtyShare, policy)
	for i := range groups {
		groups[i].Urgent = len(chosen) > urgentFiles || deadRows > urgentDeadRows || shared > urgentFiles
	}
	return groups
}

// worthMerging returns the most of the small files that can be merged, with
// those that are rewritten anyway, such that each grows enough or they fill a file.
func worthMerging(small, anyway []candidate, target int64) []candidate {
	slices.SortStableFunc(small, func(a, b candidate) int { return cmp.Compare(a.liveBytes(), b.liveBytes()) })
	var total int64
	for _, c := range anyway {
		total += c.liveBytes()
	}
	count := 0
	for i, c := range small {
		size := c.liveBytes()
		if total += size; (total >= min(growth*size, target) || size <= tinyBytes) && (i+1 >= mergeFiles || len(anyway) > 0) {
			count = i + 1
		}
	}
	return small[:count]
}

// pack splits files into groups that each make about one file of the target
// size. Files of about one age stay together, which keeps rising keys apart.
func pack(chosen []candidate, dirtyShare float64, policy Policy) (groups []Group) {
	slices.SortFunc(chosen, func(a, b candidate) int { return snapshot.OldToNew(a.File, b.File) })
	for len(chosen) > 0 {
		n, bytes, rows := 1, chosen[0].liveBytes(), chosen[0].Rows
		for ; n < len(chosen) && bytes+chosen[n].liveBytes() <= policy.TargetBytes && rows+chosen[n].Rows <= groupRows; n++ {
			bytes, rows = bytes+chosen[n].liveBytes(), rows+chosen[n].Rows
		}
		if g := newGroup(chosen[:n], ""); g.explain(chosen[:n], dirtyShare, policy) {
			groups = append(groups, g)
		}
		chosen = chosen[n:]
	}
	return groups
}

func newGroup(candidates []candidate, reason string) Group {
	g := Group{Partition: candidates[0].Partition, Reason: reason}
	for _, c := range candidates {
		g.Files, g.Rows, g.DeadRows, g.LiveBytes = append(g.Files, c.File), g.Rows+c.Rows, g.DeadRows+c.dead, g.LiveBytes+c.liveBytes()
	}
	return g
}

// explain gives the group its reason, and reports whether it has one.
func (g *Group) explain(candidates []candidate, dirtyShare float64, policy Policy) bool {
	dirty := 0
	for _, c := range candidates {
		if c.exceeds(dirtyShare) {
			dirty++
		}
	}
	switch first := candidates[0]; {
	case slices.ContainsFunc(candidates, func(c candidate) bool { return c.equality }):
		g.Reason = "equality deletes"
	case dirty > 0:
		g.Reason = fmt.Sprintf("%d of %d files are at least %.0f%% dead", dirty, len(candidates), 100*dirtyShare)
	case len(candidates) > 1:
		g.Reason = fmt.Sprintf("%d small files", len(candidates))
	case policy.Full && (first.dead > 0 || first.Sequence == first.FileSequence || g.Partition.Spec.Stored.ID() != policy.Spec.Stored.ID()):
		g.Reason = "a full compaction"
	}
	return g.Reason != ""
}

// PartitionEnd returns the first moment after a partition by time.
func PartitionEnd(p types.Partition) (end time.Time, ok bool) {
	for i, t := range p.Spec.Fields {
		if p.Values[i].Null {
			continue
		}
		next := int(p.Values[i].Word) + 1
		switch t.Stored.(type) {
		case iceberg.YearTransform:
			return time.Date(1970+next, 1, 1, 0, 0, 0, 0, time.UTC), true
		case iceberg.MonthTransform:
			return time.Date(1970, time.Month(1+next), 1, 0, 0, 0, 0, time.UTC), true
		case iceberg.HourTransform:
			return time.Unix(int64(next)*3600, 0), true
		case iceberg.DayTransform, iceberg.IdentityTransform:
			if t.Result.Kind == types.Date {
				return time.Unix(int64(next)*86400, 0), true
			}
		}
	}
	return end, false
}
