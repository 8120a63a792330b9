package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A Manifest is an entry of a manifest list, and once read, its live files.
type Manifest struct {
	iceberg.ManifestFile
	spec *types.Spec
	// partitions has the range of each partition field.
	partitions []types.Range

	files parallel.Lazy[[]*mor.File]
}

// A manifest's files inherit row IDs from the list, which assigns them late in
// a table that has been upgraded.
type manifestKey struct {
	path      string
	hasRowIDs bool
}

func (m *Manifest) key() manifestKey { return manifestKey{m.FilePath(), m.FirstRowID() != nil} }

func (m *Manifest) live() int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// damaged names a file that was read whole and makes no sense. It hides the
// cause from errors.Is, lest an early end pass for an outage.
func damaged(path string, cause any) error {
	return &mor.Error{Path: path, Err: fmt.Errorf("damaged: %v", cause)}
}

// Manifests returns the snapshot's manifests.
func (v *View) Manifests(ctx context.Context) ([]*Manifest, error) {
	if v.Snapshot == nil {
		return nil, nil
	}
	return v.manifests.Get(ctx, func() ([]*Manifest, error) { return v.readList(ctx) })
}

func (v *View) readList(ctx context.Context) ([]*Manifest, error) {
	if v.Snapshot.ManifestList == "" {
		return nil, v.Table.blame(fmt.Errorf("snapshot %d has no manifest list, a form that nilas does not read", v.ID()))
	}
	data, err := v.readAvro(ctx, v.Snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	listed, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, damaged(v.Snapshot.ManifestList, err)
	}
	manifests := make([]*Manifest, len(listed))
	for i, entry := range listed {
		if manifests[i] = v.Table.cached(v.newManifest(entry)); manifests[i].spec == nil {
			return nil, damaged(v.Snapshot.ManifestList, fmt.Sprint("the table has no partition spec ", entry.PartitionSpecID()))
		}
	}
	if v.ID() == v.Table.Head().ID() {
		v.Table.cache(manifests)
	}
	return manifests, nil
}

func (l *layout) newManifest(entry iceberg.ManifestFile) *Manifest {
	m := &Manifest{ManifestFile: entry, spec: l.specs[int(entry.PartitionSpecID())]}
	if m.spec == nil {
		return m
	}
	summaries := entry.Partitions()
	for i, t := range m.spec.Fields {
		r := types.AnyRange
		if i < len(summaries) && summaries[i].LowerBound != nil && summaries[i].UpperBound != nil {
			r.HasNulls = summaries[i].ContainsNull
			r = t.Result.RangeOfBinary(r, *summaries[i].LowerBound, *summaries[i].UpperBound)
		}
		m.partitions = append(m.partitions, r)
	}
	return m
}

// cached returns m, or its twin that may already have been read.
func (t *Table) cached(m *Manifest) *Manifest {
	t.mu.Lock()
	defer t.mu.Unlock()
	if twin := t.manifests[m.key()]; twin != nil {
		return twin
	}
	return m
}

// cache keeps the head's manifests, and no others.
func (t *Table) cache(manifests []*Manifest) {
	all := make(map[manifestKey]*Manifest, len(manifests))
	for _, m := range manifests {
		all[m.key()] = m
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.manifests = all
}

// Files returns a manifest's live files. The caller must not change them.
func (v *View) Files(ctx context.Context, m *Manifest) ([]*mor.File, error) {
	return m.files.Get(ctx, func() ([]*mor.File, error) { return v.readManifest(ctx, m) })
}

func (v *View) readManifest(ctx context.Context, m *Manifest) ([]*mor.File, error) {
	data, err := v.readAvro(ctx, m.FilePath())
	if err != nil {
		return nil, err
	}
	entries, err := iceberg.ReadManifest(m.ManifestFile, bytes.NewReader(data), true)
	if err == nil && m.Version() > 1 && m.AddedDataFiles() >= 0 && m.ExistingDataFiles() >= 0 && len(entries) != m.live() {
		err = fmt.Errorf("it has %d of its %d files", len(entries), m.live())
	}
	files := make([]*mor.File, len(entries))
	for i := 0; err == nil && i < len(entries); i++ {
		files[i], err = fileOf(entries[i], m.spec)
	}
	if err != nil {
		return nil, damaged(m.FilePath(), err)
	}
	return files, nil
}

func valueOr[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}

func fileOf(entry iceberg.ManifestEntry, spec *types.Spec) (_ *mor.File, err error) {
	d := entry.DataFile()
	f := &mor.File{
		Content: d.ContentType(), Path: d.FilePath(), Rows: d.Count(), Size: d.FileSizeBytes(),
		SplitOffsets: d.SplitOffsets(), SortOrderID: d.SortOrderID(), FirstRowID: d.FirstRowID(), KeyMetadata: d.KeyMetadata(),
		EqualityIDs: d.EqualityFieldIDs(), Target: valueOr(d.ReferencedDataFile()), Offset: valueOr(d.ContentOffset()), Length: valueOr(d.ContentSizeInBytes()),
		Sequence: max(entry.SequenceNum(), 0), FileSequence: valueOr(entry.FileSequenceNum()), SnapshotID: entry.SnapshotID(),
	}
	if f.Format, err = iceberg.FileFormatFromString(string(d.FileFormat())); err != nil {
		return nil, err
	}
	stored, values := d.Partition(), make([]types.Value, len(spec.Fields))
	for i, t := range spec.Fields {
		if values[i], err = t.Result.FromNative(stored[t.Result.ID]); err != nil {
			return nil, err
		}
	}
	f.Partition = spec.Partition(values)

	sizes, counts, nulls, nans := d.ColumnSizes(), d.ValueCounts(), d.NullValueCounts(), d.NaNValueCounts()
	lower, upper := d.LowerBoundValues(), d.UpperBoundValues()
	ids := slices.Concat(slices.Collect(maps.Keys(sizes)), slices.Collect(maps.Keys(counts)), slices.Collect(maps.Keys(lower)))
	slices.Sort(ids)
	ids = slices.Compact(ids)
	count := func(m map[int]int64, id int) int64 {
		if n, ok := m[id]; ok {
			return n
		}
		return -1
	}
	f.Columns = make([]mor.ColumnStats, len(ids))
	for i, id := range ids {
		f.Columns[i] = mor.ColumnStats{
			ID: id, Size: count(sizes, id), Values: count(counts, id), Nulls: count(nulls, id), NaNs: count(nans, id), Lower: lower[id], Upper: upper[id],
		}
	}
	if !f.IsData() {
		f.FindTarget()
	}
	return f, nil
}

// dataFileOf is the inverse of fileOf. spec is the file's, as now bound.
func dataFileOf(f *mor.File, spec *types.Spec) (iceberg.DataFile, error) {
	partition := make(map[int]any, len(spec.Fields))
	for i, t := range spec.Fields {
		as := t.Result
		if as.Kind == types.Decimal { // whose layout changes as it widens
			as = f.Partition.Spec.Fields[i].Result
		}
		partition[t.Result.ID] = as.Native(f.Partition.Values[i])
	}
	b, err := iceberg.NewDataFileBuilder(spec.Stored, f.Content, f.Path, f.Format, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	if len(f.Columns) > 0 {
		counts := func(of func(*mor.ColumnStats) int64) map[int]int64 {
			return columnMap(f, func(c *mor.ColumnStats) (int64, bool) { return of(c), of(c) >= 0 })
		}
		b.ColumnSizes(counts(func(c *mor.ColumnStats) int64 { return c.Size })).
			ValueCounts(counts(func(c *mor.ColumnStats) int64 { return c.Values })).
			NullValueCounts(counts(func(c *mor.ColumnStats) int64 { return c.Nulls })).
			NaNValueCounts(counts(func(c *mor.ColumnStats) int64 { return c.NaNs })).
			LowerBoundValues(columnMap(f, func(c *mor.ColumnStats) ([]byte, bool) { return c.Lower, c.Lower != nil })).
			UpperBoundValues(columnMap(f, func(c *mor.ColumnStats) ([]byte, bool) { return c.Upper, c.Upper != nil }))
	}
	if f.SplitOffsets != nil {
		b.SplitOffsets(f.SplitOffsets)
	}
	if f.SortOrderID != nil {
		b.SortOrderID(*f.SortOrderID)
	}
	if f.FirstRowID != nil {
		b.FirstRowID(*f.FirstRowID)
	}
	if f.KeyMetadata != nil {
		b.KeyMetadata(f.KeyMetadata)
	}
	if f.IsEquality() {
		b.EqualityFieldIDs(f.EqualityIDs)
	}
	if f.Target != "" {
		b.ReferencedDataFile(f.Target)
	}
	if f.IsVector() {
		b.ContentOffset(f.Offset).ContentSizeInBytes(f.Length)
	}
	return b.Build(), nil
}

func columnMap[T any](f *mor.File, get func(*mor.ColumnStats) (T, bool)) map[int]T {
	m := make(map[int]T, len(f.Columns))
	for i := range f.Columns {
		if value, known := get(&f.Columns[i]); known {
			m[f.Columns[i].ID] = value
		}
	}
	return m
}
