package writer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/snapshot"
)

// A Definition says what table to make, or how to take over another engine's.
// For a table that nilas already writes it may be left empty; what it does say
// must agree with the table.
type Definition struct {
	// Key lists the columns that identify a row.
	Key []string
	// OrderBy is an integer, date or timestamp column whose greatest value wins.
	// Without one, the last write wins.
	OrderBy string
	// Append says that the table has no key, and keeps every row.
	Append bool
	// PartitionBy is a list such as "day(ts),bucket(16,id)".
	PartitionBy string
	// FormatVersion is 3, the default, or 2 for engines without deletion vectors.
	FormatVersion int
	// Dedupe lets the takeover of a table with duplicate keys go ahead, keeping
	// the winning row of each.
	Dedupe bool
}

// ErrNoKey reports a table that has no key and is not append-only.
var ErrNoKey = errors.New("it needs a key: give --key COLUMN, or --append to keep every record")

// Check reports what is wrong with d whatever the table.
func (d Definition) Check() error {
	switch _, err := types.ParseTerms(d.PartitionBy); {
	case err != nil:
		return err
	case d.Append && (len(d.Key) > 0 || d.OrderBy != ""):
		return errors.New("an append-only table has no key and no ordering column")
	case d.FormatVersion != 0 && d.FormatVersion != 2 && d.FormatVersion != 3:
		return errors.New("the format version is 2 or 3")
	case slices.Contains(d.Key, d.OrderBy) && d.OrderBy != "":
		return fmt.Errorf("%s is in the key, so it cannot order a key's versions", d.OrderBy)
	case len(slices.Compact(slices.Sorted(slices.Values(d.Key)))) < len(d.Key):
		return errors.New("the key names a column twice")
	}
	return nil
}

// settle completes d from the table, which is nil if there is none yet.
func (d Definition) settle(view *snapshot.View) (Definition, error) {
	if err := d.Check(); err != nil {
		return d, err
	}
	if view != nil && d.FormatVersion != 0 && d.FormatVersion != view.FormatVersion() {
		return d, contradiction("format version", fmt.Sprint(view.FormatVersion()), fmt.Sprint(d.FormatVersion))
	}
	if view != nil && !view.Settings.Provisional {
		if err := d.adopt(view); err != nil {
			return d, err
		}
	}
	if len(d.Key) == 0 && !d.Append {
		return d, ErrNoKey
	}
	return d, nil
}

func contradiction(what, stored, given string) error {
	return fmt.Errorf("its %s is %s, not %s; leave that option out, or use a new table", what, cmp.Or(stored, "none"), cmp.Or(given, "none"))
}

func (d *Definition) adopt(view *snapshot.View) error {
	stored := view.Settings
	sorted := func(key []string) []string { return slices.Sorted(slices.Values(key)) }
	if (stored.Managed || len(stored.Key) > 0) && (d.Append || len(d.Key) > 0) && !slices.Equal(sorted(d.Key), sorted(stored.Key)) {
		return contradiction("key", strings.Join(stored.Key, ","), strings.Join(d.Key, ","))
	}
	if (stored.Managed || stored.OrderBy != "") && d.OrderBy != "" && d.OrderBy != stored.OrderBy {
		return contradiction("ordering column", stored.OrderBy, d.OrderBy)
	}
	if d.PartitionBy != "" {
		given, err := d.spec(0, view.Schema)
		if err != nil {
			return err
		}
		if given.String() != view.Spec.String() {
			return contradiction("partitioning", view.Spec.String(), given.String())
		}
	}
	if len(stored.Key) > 0 {
		d.Key = stored.Key
	}
	d.OrderBy, d.Append = cmp.Or(stored.OrderBy, d.OrderBy), d.Append || stored.Append
	return nil
}

func (d Definition) spec(id int, schema *types.Field) (*types.Spec, error) {
	terms, err := types.ParseTerms(d.PartitionBy)
	if err != nil {
		return nil, err
	}
	if len(terms) == 0 {
		id = 0
	}
	return types.NewSpec(id, terms, schema)
}

// Columns returns the names of the columns that the definition needs.
func (d Definition) Columns() []string {
	names := slices.Clone(d.Key)
	if d.OrderBy != "" {
		names = append(names, d.OrderBy)
	}
	terms, _ := types.ParseTerms(d.PartitionBy) // settle has checked them
	for _, t := range terms {
		names = append(names, t.Column)
	}
	return names
}

// keyColumns are a definition's key and ordering column in one schema.
type keyColumns struct {
	key   []*types.Field
	order *types.Field // nil if there is none
	// schema has just those, and the structs around them.
	schema *types.Field
}

func (d Definition) bind(schema *types.Field) (k keyColumns, err error) {
	for _, name := range d.Key {
		f, err := schema.Column(name)
		if err != nil {
			return k, fmt.Errorf("the key: %w", err)
		}
		if !f.Ordered() || f.Floating() {
			return k, fmt.Errorf("key column %s is a %s, which Iceberg allows in no key; give it another type with --type", name, f.TypeName())
		}
		k.key = append(k.key, f)
	}
	if k.schema = schema.Project(types.IDs(k.key)...); d.OrderBy == "" {
		return k, nil
	}
	if k.order, err = schema.Column(d.OrderBy); err != nil {
		return k, fmt.Errorf("the ordering column: %w", err)
	}
	if kind := k.order.Kind; kind != types.Int && kind != types.Long && kind != types.Date && !kind.IsTimestamp() {
		return k, fmt.Errorf("ordering column %s is a %s, and must be an integer, a date or a timestamp; --type %s=TYPE shows which value does not fit",
			d.OrderBy, k.order.TypeName(), d.OrderBy)
	}
	k.schema = schema.Project(types.IDs(k.all())...)
	return k, nil
}

// all returns the key's columns and then the ordering column.
func (k keyColumns) all() []*types.Field {
	if k.order == nil {
		return k.key
	}
	return append(slices.Clip(k.key), k.order)
}

// sameLayout reports whether keys and versions mean the same under both.
func (k keyColumns) sameLayout(other keyColumns) bool {
	return slices.EqualFunc(k.all(), other.all(), func(a, b *types.Field) bool {
		return a.InWords() == b.InWords() && (a.Holds(b) || b.Holds(a))
	})
}

// sameIDs reports whether a file's keys are found under both.
func (k keyColumns) sameIDs(other keyColumns) bool {
	return slices.Equal(types.IDs(k.all()), types.IDs(other.all()))
}

// identify returns a new table's schema with its key required, and the
// identifier fields. A key within a struct cannot be those, and has none.
func (d Definition) identify(schema *types.Field) (*types.Field, []int) {
	schema = schema.Clone()
	var identifiers []int
	for _, name := range d.Key {
		if f := schema.Child(name); f != nil {
			f.Required, identifiers = true, append(identifiers, f.ID)
		}
	}
	if len(identifiers) < len(d.Key) {
		return schema, nil
	}
	return schema, identifiers
}

// properties returns those that record d in a table.
func (d Definition) properties(identifiers []int) map[string]string {
	// Engines keep identifier fields as a set, so the order of several is noted.
	return snapshot.Settings{Key: d.Key, OrderBy: d.OrderBy, Append: d.Append}.Defining(len(identifiers) == 1)
}

// newTableProperties make other engines treat a new table as nilas does.
var newTableProperties = map[string]string{
	"write.delete.mode":                    "merge-on-read",
	"write.update.mode":                    "merge-on-read",
	"write.merge.mode":                     "merge-on-read",
	"write.parquet.compression-codec":      "zstd",
	"write.metadata.previous-versions-max": "20",
}
