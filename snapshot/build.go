package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

const (
	reasonKey = "nilas.reason"
	// PinBranch lists the tombstone files as data, so that other engines take
	// them for files in use. Only its head is kept.
	PinBranch = "nilas_tombstones"
	pinReason = "pin"
)

func isPin(s *table.Snapshot) bool { return summaryOf(s)[reasonKey] == pinReason }

// A builder turns a Change into files and metadata updates.
type builder struct {
	proposal
	head   *View
	change *Change
	// layout is the table's after the change, as far as manifests need it.
	layout    *layout
	sequence  int64 // the last one assigned
	nextRowID int64

	snapshot, pin         *table.Snapshot
	manifests, pinsListed []*Manifest
}

func build(ctx context.Context, head *View, c *Change, mark commitMark, endsTurn bool) (*builder, error) {
	if err := head.Writable(); err != nil && !c.MetadataOnly && len(c.Properties) == 0 {
		return nil, err
	}
	b := &builder{head: head, change: c, layout: head.layout, sequence: head.meta.LastSequenceNumber(), nextRowID: head.meta.NextRowID()}
	b.requirements = []table.Requirement{
		table.AssertTableUUID(head.meta.TableUUID()), assertRef(table.MainBranch, head.Snapshot), table.AssertCurrentSchemaID(head.schemas[0].stored.ID),
	}
	properties := map[string]string{}
	maps.Copy(properties, c.Properties)
	if head.Settings.Provisional && c.Schema != nil {
		properties[provisionalProperty] = ""
	}
	b.evolve()
	now := time.Now()
	if !c.MetadataOnly {
		if err := b.addSnapshots(ctx, mark, now); err != nil {
			return nil, err
		}
		properties[stateKey] = summaryOf(b.snapshot)[stateKey]
	}
	b.retain(now)
	if endsTurn {
		properties[turnProperty] = ""
	}
	b.setProperties(properties)
	return b, nil
}

func assertRef(name string, s *table.Snapshot) table.Requirement {
	if s == nil {
		return table.AssertRefSnapshotID(name, nil)
	}
	return table.AssertRefSnapshotID(name, &s.SnapshotID)
}

func (b *builder) setProperties(properties map[string]string) {
	var removed []string
	for name, value := range properties {
		if value == "" {
			removed = append(removed, name)
			delete(properties, name)
		}
	}
	if len(properties) > 0 {
		b.updates = append(b.updates, table.NewSetPropertiesUpdate(properties))
	}
	if len(removed) > 0 {
		b.updates = append(b.updates, table.NewRemovePropertiesUpdate(removed))
	}
}

func (b *builder) evolve() {
	c, old := b.change, b.head.layout
	if c.Schema == nil {
		return
	}
	identifiers := c.Identifiers
	if identifiers == nil {
		identifiers = old.schemas[0].stored.IdentifierFieldIDs
	}
	id := 0
	for _, s := range b.head.meta.Schemas() {
		id = max(id, s.ID+1)
	}
	const justAdded = -1
	b.layout = &layout{schemas: append([]storedSchema{{c.Schema.IcebergSchema(id, identifiers), c.Schema}}, old.schemas...), specs: maps.Clone(old.specs), Spec: old.Spec}
	b.requirements = append(b.requirements, table.AssertLastAssignedFieldID(b.head.meta.LastColumnID()))
	b.updates = append(b.updates, table.NewAddSchemaUpdate(b.layout.schemas[0].stored), table.NewSetCurrentSchemaUpdate(justAdded))
	if c.Spec != nil && len(c.Spec.Fields) > 0 {
		b.layout.Spec, b.layout.specs[c.Spec.Stored.ID()] = c.Spec, c.Spec
		b.updates = append(b.updates, table.NewAddPartitionSpecUpdate(&c.Spec.Stored, false), table.NewSetDefaultSpecUpdate(justAdded))
	}
}

// ErrTooOld reports a new file that clean-up may take for a crashed run's.
var ErrTooOld = errors.New("its new files were made before clean-up's cut-off, and must be written again")

func (b *builder) addSnapshots(ctx context.Context, mark commitMark, now time.Time) (err error) {
	c, head := b.change, b.head
	if slices.ContainsFunc(slices.Concat(c.Added, c.Pinned), head.TooOld) {
		return head.Table.blame(ErrTooOld)
	}
	// Times rise even if clocks disagree. The pin is a millisecond older than
	// its commit, for engines that travel in time without minding branches.
	millis := now.UnixMilli()
	if head.Snapshot != nil {
		millis = max(millis, head.Snapshot.TimestampMs+2)
	}
	if len(c.Pinned)+len(c.Unpinned) > 0 {
		if err := b.addPin(ctx, millis-1); err != nil {
			return err
		}
	}
	if b.snapshot, b.manifests, err = b.addSnapshot(ctx, head, c.Added, c.Removed, millis); err != nil {
		return err
	}
	state := c.State
	state.Committers = slices.Clone(state.Committers)
	if c.Checks || state.Checked >= max(head.Sequence(), 1) {
		state.Checked = b.sequence
	}
	mark.Sequence = b.sequence
	state.mark(mark)
	text, err := json.Marshal(state)
	summary := b.snapshot.Summary
	summary.Properties[stateKey], summary.Properties[reasonKey] = string(text), c.Reason
	for name, n := range c.Counts.fields() {
		summary.Properties[name] = strconv.FormatInt(*n, 10)
	}
	if c.Rewrite {
		summary.Operation = table.OpReplace
	}
	main := maps.Collect(head.meta.Refs())[table.MainBranch]
	b.updates = append(b.updates, table.NewAddSnapshotUpdate(b.snapshot), table.NewSetSnapshotRefUpdate(table.MainBranch,
		b.snapshot.SnapshotID, table.BranchRef, valueOr(main.MaxRefAgeMs), valueOr(main.MaxSnapshotAgeMs), valueOr(main.MinSnapshotsToKeep)))
	return err
}

func (b *builder) addPin(ctx context.Context, millis int64) (err error) {
	base := b.head.Table.pinView(b.head)
	nowhere := b.layout.Spec.Partition(types.Repeat(nil, types.Null, len(b.layout.Spec.Fields)))
	var pinned []*mor.File
	for _, f := range b.change.Pinned {
		pinned = append(pinned, &mor.File{Format: f.Format, Path: f.Path, Rows: f.Rows, Size: f.Size, Partition: nowhere})
	}
	if b.pin, b.pinsListed, err = b.addSnapshot(ctx, base, pinned, b.change.Unpinned, millis); err != nil {
		return err
	}
	b.pin.Summary.Properties[reasonKey] = pinReason
	const century = 100 * 365 * 24 * time.Hour // an age that overrides the table's, and overflows nowhere
	b.requirements = append(b.requirements, assertRef(PinBranch, base.Snapshot))
	b.updates = append(b.updates, table.NewAddSnapshotUpdate(b.pin),
		table.NewSetSnapshotRefUpdate(PinBranch, b.pin.SnapshotID, table.BranchRef, century.Milliseconds(), 0, 0))
	return nil
}

// pinView returns the view of the pin branch's head.
func (t *Table) pinView(head *View) *View {
	view := head.Of(head.meta.SnapshotByName(PinBranch))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pin == nil || t.pin.ID() != view.ID() {
		t.pin = view
	}
	return t.pin
}

// addSnapshot stages the manifests and the list of a child of base.
func (b *builder) addSnapshot(ctx context.Context, base *View, added, removed []*mor.File, millis int64) (*table.Snapshot, []*Manifest, error) {
	b.sequence++
	id := 1 + rand.Int64N(math.MaxInt64)
	s := &table.Snapshot{
		SnapshotID: id, SequenceNumber: b.sequence, TimestampMs: millis, SchemaID: &b.layout.schemas[0].stored.ID,
		ManifestList: b.head.NewPath(listFile(id)), Summary: summarise(base.Snapshot, added, removed),
	}
	if base.Snapshot != nil {
		s.ParentSnapshotID = &base.Snapshot.SnapshotID
	}
	manifests, err := b.writeManifests(ctx, base, s, added, removed)
	if err == nil {
		err = b.writeList(ctx, s, manifests)
	}
	return s, manifests, err
}

// adopt hands what was just written to the view that the swap returned, so that
// nothing is read back. It reports whether that view is the one that was built.
func (b *builder) adopt(landed *View) bool {
	if b.snapshot == nil || landed.ID() != b.snapshot.SnapshotID {
		return false
	}
	landed.manifests.Set(b.manifests)
	t := landed.Table
	t.cache(b.manifests)
	if b.pin != nil {
		pin := landed.Of(b.pin)
		pin.manifests.Set(b.pinsListed)
		t.mu.Lock()
		t.pin = pin
		t.mu.Unlock()
	}
	return true
}

// summarise counts a change under the names that the Iceberg spec gives.
func summarise(parent *table.Snapshot, added, removed []*mor.File) *table.Summary {
	plus, minus := Tally(added), Tally(removed)
	p := iceberg.Properties{"engine-name": "nilas"}
	for _, name := range []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes", "dvs", "position-delete-files", "equality-delete-files"} {
		verb := "removed-"
		if name == "data-files" || name == "records" {
			verb = "deleted-"
		}
		if plus[name] > 0 {
			p["added-"+name] = strconv.FormatInt(plus[name], 10)
		}
		if minus[name] > 0 {
			p[verb+name] = strconv.FormatInt(minus[name], 10)
		}
	}
	for _, name := range []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"} {
		if before := summaryOf(parent).GetInt64("total-"+name, -1); before >= 0 || parent == nil {
			p["total-"+name] = strconv.FormatInt(max(before, 0)+plus[name]-minus[name], 10)
		}
	}
	operation := table.OpAppend
	if plus["delete-files"]+minus["delete-files"]+minus["data-files"] > 0 {
		if operation = table.OpOverwrite; plus["data-files"] == 0 {
			operation = table.OpDelete
		}
	}
	return &table.Summary{Operation: operation, Properties: p}
}

// Tally counts files and rows under the names that a snapshot's summary uses.
func Tally(files []*mor.File) map[string]int64 {
	n := map[string]int64{}
	for _, f := range files {
		kind, rows := "position-delete-files", "position-deletes"
		switch {
		case f.IsData():
			kind, rows = "data-files", "records"
		case f.IsVector():
			kind = "dvs"
		case f.IsEquality():
			kind, rows = "equality-delete-files", "equality-deletes"
		}
		if !f.IsData() {
			n["delete-files"]++
		}
		n[kind]++
		n[rows] += f.Rows
		n["files-size"] += f.Bytes()
	}
	return n
}
