package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A commit writes its new entries, with the survivors of each manifest that it
// removes from, as one run sorted by partition. Small manifests join the run
// when there are enough of about one size, so an entry is rewritten only a few
// times and the list stays short.
const (
	manifestEntries = 8192 // the most in one manifest
	mergeBits       = 3    // sizes within a factor of 2^mergeBits are one tier
	mergeWidth      = 1 << mergeBits
)

// A family is the manifests that may be merged.
type family struct {
	content iceberg.ManifestContent
	spec    int
}

func familyOf(f *mor.File) family {
	if f.IsData() {
		return family{iceberg.ManifestContentData, f.Partition.Spec.Stored.ID()}
	}
	return family{iceberg.ManifestContentDeletes, f.Partition.Spec.Stored.ID()}
}

func (m *Manifest) family() family { return family{m.ManifestContent(), int(m.PartitionSpecID())} }

type entry struct {
	file   *mor.File
	status iceberg.ManifestEntryStatus
}

// writeManifests stages the manifests that change, and returns all of s's.
func (b *builder) writeManifests(ctx context.Context, base *View, s *table.Snapshot, added, removed []*mor.File) ([]*Manifest, error) {
	listed, err := base.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	runs := map[family][]entry{}
	for _, f := range added {
		runs[familyOf(f)] = append(runs[familyOf(f)], entry{f, iceberg.EntryStatusADDED})
	}
	leaving, oldest := map[mor.FileID]bool{}, map[family]int64{}
	for _, f := range removed {
		leaving[f.ID()] = true
		if since, ok := oldest[familyOf(f)]; !ok || f.FileSequence < since {
			oldest[familyOf(f)] = f.FileSequence
		}
	}
	var kept, searched []*Manifest
	for _, m := range listed {
		if since, ok := oldest[m.family()]; ok && m.SequenceNum() >= since {
			searched = append(searched, m)
		} else if m.live() != 0 {
			kept = append(kept, m)
		}
	}
	read, err := parallel.Map(ctx, parallel.Requests, searched, base.Files)
	if err != nil {
		return nil, err
	}
	found := 0
	for i, m := range searched {
		if !slices.ContainsFunc(read[i], func(f *mor.File) bool { return leaving[f.ID()] }) {
			if len(read[i]) > 0 {
				kept = append(kept, m)
			}
			continue
		}
		for _, f := range read[i] {
			status := iceberg.EntryStatusEXISTING
			if leaving[f.ID()] {
				bare := *f
				bare.Columns = nil // bounds are values, perhaps of rows being erased
				f, status, found = &bare, iceberg.EntryStatusDELETED, found+1
			}
			runs[m.family()] = append(runs[m.family()], entry{f, status})
		}
	}
	if found != len(leaving) {
		return nil, fmt.Errorf("only %d of the %d files to remove are in snapshot %d", found, len(leaving), base.ID())
	}

	var parts [][]entry
	for fam, run := range runs {
		var merged []*Manifest
		merged, kept = pickMerge(kept, fam, len(run))
		read, err := parallel.Map(ctx, parallel.Requests, merged, base.Files)
		if err != nil {
			return nil, err
		}
		for _, f := range slices.Concat(read...) {
			run = append(run, entry{f, iceberg.EntryStatusEXISTING})
		}
		slices.SortStableFunc(run, func(a, b entry) int {
			return slices.CompareFunc(a.file.Partition.Values, b.file.Partition.Values, types.Compare)
		})
		count := (len(run) + manifestEntries - 1) / manifestEntries
		parts = slices.AppendSeq(parts, slices.Chunk(run, (len(run)+count-1)/count))
	}
	written, err := parallel.Map(ctx, parallel.Cores(), parts, func(ctx context.Context, part []entry) (*Manifest, error) {
		return b.writeManifest(ctx, s, part)
	})
	return append(written, kept...), err
}

// pickMerge takes from manifests those that should join a run of so many entries.
func pickMerge(manifests []*Manifest, fam family, entries int) (merged, rest []*Manifest) {
	tier := func(entries int) int { return (bits.Len(uint(entries)) - 1) / mergeBits }
	for rest = manifests; ; {
		level := tier(entries)
		peer := func(m *Manifest) bool {
			return m.family() == fam && m.live() > 0 && m.live() < manifestEntries/2 && tier(m.live()) <= level
		}
		peers := slices.DeleteFunc(slices.Clone(rest), func(m *Manifest) bool { return !peer(m) })
		if len(peers)+1 < mergeWidth {
			return merged, rest
		}
		for _, m := range peers {
			entries += m.live()
		}
		merged, rest = append(merged, peers...), slices.DeleteFunc(rest, peer)
	}
}

func (b *builder) writeManifest(ctx context.Context, s *table.Snapshot, entries []entry) (*Manifest, error) {
	fam := familyOf(entries[0].file)
	spec, schema := b.layout.specs[fam.spec], b.layout.schemas[0].stored
	var sources []int
	for _, t := range spec.Fields {
		sources = append(sources, t.Source.ID)
	}
	if with := b.layout.schemaWith(sources); with != nil {
		schema = with.stored
	}
	var out bytes.Buffer
	w, err := iceberg.NewManifestWriter(b.head.FormatVersion(), &out, spec.Stored, schema, s.SnapshotID, iceberg.WithManifestWriterContent(fam.content))
	if err != nil {
		return nil, err
	}
	files := make([]*mor.File, 0, len(entries))
	for _, e := range entries {
		f := e.file
		d, err := dataFileOf(f, spec)
		if err != nil {
			return nil, err
		}
		stored := iceberg.NewManifestEntry(e.status, &f.SnapshotID, &f.Sequence, &f.FileSequence, d)
		switch e.status {
		case iceberg.EntryStatusEXISTING:
			files, err = append(files, f), w.Existing(stored)
		case iceberg.EntryStatusDELETED:
			err = w.Delete(stored)
		default:
			own := *f // the change may be tried again on another head
			if own.SnapshotID, own.FileSequence = s.SnapshotID, s.SequenceNumber; own.Sequence == 0 {
				own.Sequence = s.SequenceNumber
			}
			files, err = append(files, &own), w.Add(iceberg.NewManifestEntry(e.status, nil, &own.Sequence, nil, d))
		}
		if err != nil {
			return nil, fmt.Errorf("describing %s: %w", f.Path, err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	path := b.head.NewPath(manifestFile)
	described, err := w.ToManifestFile(path, int64(out.Len()))
	m := &Manifest{ManifestFile: described}
	m.files.Set(files)
	return m, errors.Join(err, storage.Put(ctx, &b.change.Stage, path, sealAvro(out.Bytes())))
}

// writeList stages s's manifest list. The list assigns sequence numbers and row
// IDs, so each manifest that it changes is replaced by what a reader would see.
func (b *builder) writeList(ctx context.Context, s *table.Snapshot, manifests []*Manifest) error {
	entries := make([]iceberg.ManifestFile, len(manifests))
	for i, m := range manifests {
		entries[i] = m.ManifestFile
	}
	var out bytes.Buffer
	if err := iceberg.WriteManifestList(b.head.FormatVersion(), &out, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, b.nextRowID, entries); err != nil {
		return err
	}
	listed, err := iceberg.ReadManifestList(bytes.NewReader(out.Bytes()))
	if err != nil {
		return err
	}
	firstRowID := b.nextRowID
	for i, old := range manifests {
		assigned := old.FirstRowID() == nil && listed[i].FirstRowID() != nil
		if assigned {
			b.nextRowID += listed[i].AddedRows() + listed[i].ExistingRows()
		}
		if old.SnapshotID() == s.SnapshotID {
			manifests[i] = b.layout.newManifest(listed[i])
			if files, read := old.files.Peek(); read {
				manifests[i].files.Set(withRowIDs(files, listed[i].FirstRowID()))
			}
		} else if assigned {
			manifests[i] = b.layout.newManifest(listed[i])
		}
	}
	if b.head.FormatVersion() >= 3 {
		s.FirstRowID, s.AddedRows = &firstRowID, new(b.nextRowID-firstRowID)
	}
	return storage.Put(ctx, &b.change.Stage, s.ManifestList, sealAvro(out.Bytes()))
}

// withRowIDs gives the files that have none the row IDs that they inherit.
func withRowIDs(files []*mor.File, first *int64) []*mor.File {
	next := valueOr(first)
	for i, f := range files {
		if first != nil && f.FirstRowID == nil {
			own := *f
			own.FirstRowID, files[i] = new(next), &own
			next += f.Rows
		}
	}
	return files
}
