// Package reader reads Iceberg tables, nilas's or any other engine's: whole
// scans, lookups by key, and the changes between snapshots.
//
//	orders, err := reader.Open(ctx, "shop.orders", reader.Options{})
//	...
//	defer orders.Close()
//	for order, err := range reader.Rows[Order](ctx, orders, reader.Query{Where: "status = 'paid'"}) {
//		...
//	}
//
// A Table is pinned to one snapshot, and is safe for concurrent use. Its files
// stay in storage for an hour after the snapshot expires; a longer job tags it.
//
// # Rows as structs
//
// An exported field stands for the column that its `nilas:"name"` tag gives, or
// else the one whose name differs from its own only in case and underscores. The
// tag "-" leaves a field out. Only the struct's columns are read.
//
//	boolean                   bool
//	int, long                 any integer type that holds the value
//	float, double             float64; float32 for float
//	decimal                   string, an encoding.TextUnmarshaler, or float64, which rounds
//	date, timestamps          time.Time, in UTC
//	time                      time.Duration
//	string                    string, []byte
//	uuid, fixed, binary       []byte, or an array of the right length
//	struct, list, map         struct, slice, map
//
// Any primitive also reads as a string. A null leaves a field zero, so use a
// pointer where that matters.
package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/snapshot"
)

// Options say where a table is, and which snapshot of it to read.
type Options struct {
	snapshot.Config
	// At is a snapshot ID, a tag, a branch, or an ISO 8601 time. The default is
	// the head of main. A time gives the newest kept snapshot that is not after
	// it, which Table.Snapshot then names.
	At string
	// CacheBytes bounds what lookups keep of the files' indexes. The default is 256 MiB.
	CacheBytes int64
}

// A Table is one snapshot of a table.
type Table struct {
	view       *snapshot.View
	cacheBytes int64
	catalog    *snapshot.Catalog // to close, if this handle opened it

	mu     sync.Mutex
	finder *scan.Finder
	// bound has a *structs[T] for each type T that has been looked up.
	bound sync.Map
}

// Open opens a table. The caller closes it.
func Open(ctx context.Context, name string, options Options) (*Table, error) {
	options.MustExist = true
	catalog, err := snapshot.OpenCatalog(ctx, options.Config)
	if err != nil {
		return nil, err
	}
	view, err := catalog.Load(ctx, name)
	if err == nil {
		view, err = view.At(options.At)
	}
	if err != nil {
		return nil, errors.Join(err, catalog.Close())
	}
	return &Table{view: view, cacheBytes: cmp.Or(options.CacheBytes, 256<<20), catalog: catalog}, nil
}

// At returns a handle on another snapshot, named as in Options.At, with "" for
// the newest. It shares t's connection and cached manifests, so close it before t.
func (t *Table) At(ctx context.Context, ref string) (*Table, error) {
	view, err := t.view.Table.Refresh(ctx)
	if err == nil {
		view, err = view.At(ref)
	}
	if err != nil {
		return nil, err
	}
	return t.of(view), nil
}

func (t *Table) of(view *snapshot.View) *Table { return &Table{view: view, cacheBytes: t.cacheBytes} }

// Close releases the table's files and connection.
func (t *Table) Close() error {
	if t.finder != nil {
		t.finder.Close()
	}
	if t.catalog != nil {
		return t.catalog.Close()
	}
	return nil
}

// A Snapshot names a state of a table. It is zero for a table that has none yet.
type Snapshot struct {
	ID   int64
	Time time.Time
}

// Snapshot returns the snapshot that t reads.
func (t *Table) Snapshot() Snapshot {
	if t.view.Snapshot == nil {
		return Snapshot{}
	}
	return Snapshot{t.view.ID(), time.UnixMilli(t.view.Snapshot.TimestampMs).UTC()}
}

// Key returns the names of the key's columns, in the order that Get takes them.
func (t *Table) Key() []string { return slices.Clone(t.view.Settings.Key) }

// A Query chooses columns and rows. The zero Query reads them all.
type Query struct {
	// Columns are names, or dotted paths into structs. Typed reads ignore them.
	Columns []string
	// Where is a SQL condition: comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL
	// and LIKE 'prefix%'. Just the rows that it is true of are returned.
	Where string
	// Lineage adds the columns that say which record each row came from.
	Lineage bool
}

func (q Query) bind(view *snapshot.View) (scan.Query, error) {
	return scan.NewQuery(view.Schema, q.Columns, q.Where, q.Lineage)
}

// Schema returns the schema of a query's batches.
func (t *Table) Schema(q Query) (*arrow.Schema, error) {
	bound, err := q.bind(t.view)
	if err != nil {
		return nil, err
	}
	return bound.Schema.ArrowSchema(), nil
}
