package snapshot

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
)

// A Tag names a snapshot, and keeps it until it is MaxAge old, or for good if
// that is 0.
type Tag struct {
	Snapshot int64
	MaxAge   time.Duration
}

// AutoTagPrefix starts the names of the tags that nilas makes by itself.
const AutoTagPrefix = "nilas-"

// retain makes the change's tags and the automatic ones, and drops the refs and
// snapshots that have had their time.
func (b *builder) retain(now time.Time) {
	head, refs := b.head, maps.Collect(b.head.meta.Refs())
	tags := map[string]Tag{}
	trimming := head.Settings.CollectGarbage && head.Settings.Invalid == nil && head.Settings.Managed
	if trimming {
		tags = b.automaticTags(refs, now)
	}
	maps.Copy(tags, b.change.Tags)
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		tag := tags[name]
		old, exists := refs[name]
		if exists {
			b.requirements = append(b.requirements, table.AssertRefSnapshotID(name, &old.SnapshotID))
		} else {
			b.requirements = append(b.requirements, table.AssertRefSnapshotID(name, nil))
		}
		if delete(refs, name); tag.Snapshot != 0 {
			refs[name] = table.SnapshotRef{SnapshotID: tag.Snapshot, SnapshotRefType: table.TagRef}
			b.updates = append(b.updates, table.NewSetSnapshotRefUpdate(name, tag.Snapshot, table.TagRef, tag.MaxAge.Milliseconds(), 0, 0))
		} else if exists {
			b.updates = append(b.updates, table.NewRemoveSnapshotRefUpdate(name))
		}
	}
	if !trimming {
		return
	}
	for name, s := range map[string]*table.Snapshot{table.MainBranch: b.snapshot, PinBranch: b.pin} {
		if s != nil {
			refs[name] = table.SnapshotRef{SnapshotID: s.SnapshotID, SnapshotRefType: table.BranchRef}
		}
	}
	if expired := b.expired(refs, now); len(expired) > 0 {
		b.trims = true
		b.updates = append(b.updates, table.NewRemoveSnapshotsUpdate(expired, false))
	}
}

// automaticTags tags the last snapshot of each hour and day as the next one
// lands, and removes every tag that is past its age.
func (b *builder) automaticTags(refs map[string]table.SnapshotRef, now time.Time) map[string]Tag {
	head, tags := b.head, map[string]Tag{}
	for name, r := range refs {
		s := head.meta.SnapshotByID(r.SnapshotID)
		if r.SnapshotRefType == table.TagRef && (b.change.ExpireAll && strings.HasPrefix(name, AutoTagPrefix) ||
			r.MaxRefAgeMs != nil && s != nil && now.UnixMilli()-s.TimestampMs > *r.MaxRefAgeMs) {
			tags[name] = Tag{}
		}
	}
	if b.snapshot == nil || head.Snapshot == nil || b.change.ExpireAll {
		return tags
	}
	made := time.UnixMilli(head.Snapshot.TimestampMs).UTC()
	for _, period := range []struct {
		name   string
		length time.Duration
		count  int64
	}{
		{made.Format("hour-2006-01-02T15"), time.Hour, head.Settings.HourlyTags},
		{made.Format("day-2006-01-02"), 24 * time.Hour, head.Settings.DailyTags},
	} {
		age := time.Duration(period.count) * period.length
		if now.Truncate(period.length).After(made) && now.Sub(made) < age {
			tags[AutoTagPrefix+period.name] = Tag{head.ID(), age}
		}
	}
	return tags
}

// expired returns the snapshots that nothing needs, given the refs after the commit.
func (b *builder) expired(refs map[string]table.SnapshotRef, now time.Time) (ids []int64) {
	meta, settings := b.head.meta, b.head.Settings
	all := meta.Snapshots()
	byID := make(map[int64]*table.Snapshot, len(all))
	for i := range all {
		byID[all[i].SnapshotID] = &all[i]
	}
	parentOf := func(s *table.Snapshot) *table.Snapshot { return byID[valueOr(s.ParentSnapshotID)] }
	keep := map[int64]bool{}
	for _, id := range statisticsFiles(meta) {
		keep[id] = true
	}
	for name, r := range refs {
		keep[r.SnapshotID] = true
		if r.SnapshotRefType == table.BranchRef && name != table.MainBranch && name != PinBranch { // its history is its owner's affair
			for s := byID[r.SnapshotID]; s != nil && !isOurs(s); s = parentOf(s) {
				keep[s.SnapshotID] = true
			}
		}
	}

	// A snapshot is in the window for as long as the one that replaced it is.
	replaced, newer, ours := now, int64(0), int64(0)
	if b.snapshot != nil {
		newer, ours = 1, 1
	}
	for _, s := range slices.Backward(inOrder(all)) {
		made := time.UnixMilli(s.TimestampMs)
		switch newer++; {
		case newer <= settings.MinSnapshots:
			keep[s.SnapshotID] = true
		case b.change.ExpireAll:
		case isOurs(s):
			keep[s.SnapshotID] = keep[s.SnapshotID] || ours < settings.MaxSnapshots && now.Sub(replaced) < settings.Window
		default:
			keep[s.SnapshotID] = keep[s.SnapshotID] || now.Sub(made).Milliseconds() < settings.ForeignSnapshotMillis
		}
		if replaced = made; isOurs(s) {
			ours++
		}
		// Another engine's snapshot finds its state through its parents.
		if parent := parentOf(s); keep[s.SnapshotID] && !isOurs(s) && parent != nil && descendsFromOurs(parent, parentOf) {
			keep[parent.SnapshotID] = true
		}
	}
	for _, s := range all {
		if !keep[s.SnapshotID] {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

func descendsFromOurs(s *table.Snapshot, parentOf func(*table.Snapshot) *table.Snapshot) bool {
	for s != nil && !isOurs(s) {
		s = parentOf(s)
	}
	return s != nil
}

// statisticsFiles returns the snapshot that each statistics file describes.
func statisticsFiles(meta table.Metadata) map[string]int64 {
	files := map[string]int64{}
	for f := range meta.Statistics() {
		files[f.StatisticsPath] = f.SnapshotID
	}
	for f := range meta.PartitionStatistics() {
		files[f.StatisticsPath] = f.SnapshotID
	}
	return files
}
