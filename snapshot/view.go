package snapshot

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A View is one snapshot of a table, under one version of its metadata.
type View struct {
	*version
	*layout
	Table    *Table
	Snapshot *table.Snapshot // nil in a table that has none
	Schema   *types.Field
	Settings Settings

	properties iceberg.Properties

	manifests parallel.Lazy[[]*Manifest]
}

// A layout is a table's schemas and partition specs in nilas's terms. Views
// share one for as long as it holds.
type layout struct {
	Source *mor.Source
	Spec   *types.Spec // for new files

	signature string
	schemas   []storedSchema // the current one, then the others from new to old
	specs     map[int]*types.Spec
}

type storedSchema struct {
	stored *iceberg.Schema
	fields *types.Field
}

func newView(t *Table, v *version, previous *View) (_ *View, err error) {
	view := &View{version: v, Table: t, Snapshot: v.meta.CurrentSnapshot(), properties: v.meta.Properties()}
	signature := fmt.Sprint(v.meta.CurrentSchema().ID, v.meta.LastColumnID(), v.meta.DefaultPartitionSpec(),
		len(v.meta.PartitionSpecs()), view.properties[table.DefaultNameMappingKey])
	if previous != nil && previous.signature == signature {
		view.layout = previous.layout
	} else if view.layout, err = newLayout(t, v.meta, signature); err != nil {
		return nil, err
	}
	if previous != nil && previous.ID() == view.ID() {
		if manifests, ok := previous.manifests.Peek(); ok {
			view.manifests.Set(manifests)
		}
	}
	view.Schema = view.schemas[0].fields
	view.Settings = parseSettings(view.properties, view.schemas[0])
	return view, nil
}

func newLayout(t *Table, meta table.Metadata, signature string) (*layout, error) {
	l := &layout{signature: signature, specs: map[int]*types.Spec{}}
	current, others := meta.CurrentSchema(), meta.Schemas()
	slices.SortFunc(others, func(a, b *iceberg.Schema) int { return cmp.Compare(b.ID, a.ID) })
	for _, stored := range append([]*iceberg.Schema{current}, others...) {
		fields, err := types.FromIceberg(stored)
		if err == nil {
			l.schemas = append(l.schemas, storedSchema{stored, fields})
		} else if stored == current {
			return nil, err
		}
	}
	l.Source = &mor.Source{Store: t.Store(), Columns: func(ids []int) *types.Field {
		if s := l.schemaWith(ids); s != nil {
			return s.fields.Project(ids...)
		}
		return nil
	}}
	if mapping := meta.NameMapping(); mapping != nil {
		l.Source.Names = map[int][]string{}
		collectNames(l.Source.Names, mapping)
	}
	for _, stored := range meta.PartitionSpecs() {
		spec, err := types.BindSpec(stored, func(id int) (f *types.Field) {
			if s := l.schemaWith([]int{id}); s != nil {
				f, _ = s.fields.ByID(id)
			}
			return f
		})
		if err != nil {
			return nil, err
		}
		l.specs[stored.ID()] = spec
	}
	l.Spec = l.specs[meta.DefaultPartitionSpec()]
	return l, nil
}

func collectNames(names map[int][]string, fields []iceberg.MappedField) {
	for _, f := range fields {
		if f.FieldID != nil {
			names[*f.FieldID] = f.Names
		}
		collectNames(names, f.Fields)
	}
}

// schemaWith returns the newest schema that has all the columns, or nil.
func (l *layout) schemaWith(ids []int) *storedSchema {
	for i, s := range l.schemas {
		if !slices.ContainsFunc(ids, func(id int) bool { _, ok := s.stored.FindFieldByID(id); return !ok }) {
			return &l.schemas[i]
		}
	}
	return nil
}

// ID returns the snapshot's ID, or 0 if there is none.
func (v *View) ID() int64 {
	if v.Snapshot == nil {
		return 0
	}
	return v.Snapshot.SnapshotID
}

// Sequence returns the snapshot's sequence number, or 0 if there is none.
func (v *View) Sequence() int64 {
	if v.Snapshot == nil {
		return 0
	}
	return v.Snapshot.SequenceNumber
}

// Metadata returns the table's metadata as iceberg-go holds it.
func (v *View) Metadata() table.Metadata { return v.meta }

// MetadataLocation returns where the metadata file is.
func (v *View) MetadataLocation() string { return v.location }

// Location returns the folder of the table's files.
func (v *View) Location() string { return strings.TrimRight(v.meta.Location(), "/") }

// FormatVersion returns the table's Iceberg format version.
func (v *View) FormatVersion() int { return v.meta.Version() }

// Ancestors yields the snapshot and then each parent that has not expired.
func (v *View) Ancestors() iter.Seq[*table.Snapshot] { return ancestors(v.meta, v.Snapshot) }

func ancestors(meta table.Metadata, s *table.Snapshot) iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		for s := s; s != nil && yield(s) && s.ParentSnapshotID != nil; {
			s = meta.SnapshotByID(*s.ParentSnapshotID)
		}
	}
}

// Follows reports whether v is known to be earlier, or to descend from it.
func (v *View) Follows(earlier *View) bool {
	for s := range v.Ancestors() {
		if s.SnapshotID == earlier.ID() || s.ParentSnapshotID != nil && *s.ParentSnapshotID == earlier.ID() {
			return true
		}
	}
	return earlier.Snapshot == nil
}

// History returns the kept snapshots from old to new, without those that only
// pin tombstones.
func (v *View) History() []*table.Snapshot { return inOrder(v.meta.Snapshots()) }

func inOrder(all []table.Snapshot) (history []*table.Snapshot) {
	for i := range all {
		if !isPin(&all[i]) {
			history = append(history, &all[i])
		}
	}
	slices.SortStableFunc(history, func(a, b *table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	return history
}

// Of returns the view of another snapshot, under the current schema.
func (v *View) Of(s *table.Snapshot) *View {
	if s != nil && s.SnapshotID == v.ID() {
		return v
	}
	return v.other(s)
}

func (v *View) other(s *table.Snapshot) *View {
	return &View{version: v.version, layout: v.layout, Table: v.Table, Snapshot: s, Schema: v.schemas[0].fields, Settings: v.Settings, properties: v.properties}
}

// At returns the view that ref names: a branch, a tag, a snapshot ID, or an ISO
// 8601 time, taken as UTC if it has no offset. A time gives the newest kept
// snapshot of the main branch that is not after it. Only a branch is seen under
// the current schema; the others under that of their time.
func (v *View) At(ref string) (*View, error) {
	if ref == "" || ref == table.MainBranch {
		return v, nil
	}
	var found *table.Snapshot
	for name, r := range v.meta.Refs() {
		if name == ref {
			if found = v.meta.SnapshotByID(r.SnapshotID); r.SnapshotRefType == table.BranchRef {
				return v.Of(found), nil
			}
		}
	}
	if id, err := strconv.ParseInt(ref, 10, 64); err == nil && found == nil {
		found = v.meta.SnapshotByID(id)
	}
	if stamp, ok := types.ParseStamp([]byte(ref)); ok && found == nil {
		if found = v.asOf(time.Unix(stamp.Seconds, stamp.Nanos)); found == nil {
			return nil, v.Table.blame(fmt.Errorf("no snapshot from %s or before is kept; nilas snapshots lists those that are", ref))
		}
	}
	if found == nil {
		return nil, v.Table.blame(fmt.Errorf("%q is no kept snapshot, tag or branch, and no ISO 8601 time; nilas snapshots lists them", ref))
	}
	out := v.other(found)
	if found.SchemaID != nil {
		out.Schema = cmp.Or(v.SchemaByID(*found.SchemaID), out.Schema)
	}
	return out, nil
}

// SchemaByID returns a schema that the table has or had, or nil.
func (v *View) SchemaByID(id int) *types.Field {
	for _, s := range v.schemas {
		if s.stored.ID == id {
			return s.fields
		}
	}
	return nil
}

// SchemaID returns the ID of v.Schema.
func (v *View) SchemaID() int {
	return v.schemas[slices.IndexFunc(v.schemas, func(s storedSchema) bool { return s.fields == v.Schema })].stored.ID
}

// SpecByID returns a partition spec that the table has or had, or nil.
func (v *View) SpecByID(id int) *types.Spec { return v.specs[id] }

// asOf follows the log of what main pointed at. Expiry cuts that log at the
// first gap, and before it the automatic tags say what was on main.
func (v *View) asOf(when time.Time) (found *table.Snapshot) {
	for entry := range v.meta.SnapshotLogs() {
		if s := v.meta.SnapshotByID(entry.SnapshotID); s != nil && entry.TimestampMs <= when.UnixMilli() {
			found = s
		}
	}
	if found != nil {
		return found
	}
	elsewhere := map[int64]bool{}
	for name, r := range v.meta.Refs() {
		if r.SnapshotRefType == table.BranchRef && name != table.MainBranch {
			for s := range ancestors(v.meta, v.meta.SnapshotByID(r.SnapshotID)) {
				elsewhere[s.SnapshotID] = !isOurs(s)
			}
		}
	}
	for _, s := range v.History() {
		if s.TimestampMs <= when.UnixMilli() && !elsewhere[s.SnapshotID] && summaryOf(s)["wap.id"] == "" {
			found = s
		}
	}
	return found
}

func summaryOf(s *table.Snapshot) iceberg.Properties {
	if s == nil || s.Summary == nil {
		return nil
	}
	return s.Summary.Properties
}
