package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
)

// A Table is a handle on a table that may not exist yet. It caches the newest
// metadata and manifests that it has seen.
type Table struct {
	Name    string
	id      table.Identifier
	catalog *Catalog

	// committing is held for a whole commit, which gives the committers of one
	// process their turns.
	committing parallel.Lock
	turn       observedTurn // guarded by committing
	// loading orders loads and swaps, so that head never goes back in time.
	loading parallel.Lock

	// named counts the files that NewPath has named, from a random start.
	named atomic.Uint64
	// refusesPuffin says that storage has forbidden a file of that name.
	refusesPuffin atomic.Bool

	mu        sync.Mutex
	head, pin *View
	files     storage.Store
	manifests map[manifestKey]*Manifest
}

// ErrReplaced reports that a table was dropped and another made in its name.
var ErrReplaced = errors.New("it has been dropped and created again since this run began")

// Table returns a handle without reading anything.
func (c *Catalog) Table(name string) (*Table, error) {
	id, err := ParseName(name)
	t := &Table{Name: name, id: id, catalog: c}
	t.named.Store(rand.Uint64())
	return t, err
}

// Load returns the current view of a table that must exist.
func (c *Catalog) Load(ctx context.Context, name string) (*View, error) {
	t, err := c.Table(name)
	if err != nil {
		return nil, err
	}
	v, err := t.Refresh(ctx)
	if err == nil && v.Settings.Provisional {
		return nil, t.blame(fmt.Errorf("%w: its first commit has not landed", ErrNoTable))
	}
	return v, err
}

func (t *Table) blame(err error) error { return fmt.Errorf("table %s: %w", t.Name, transient(err)) }

// Head returns the newest view that the handle has seen, or nil.
func (t *Table) Head() *View {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.head
}

// Refresh asks the catalog for the current view of the main branch.
func (t *Table) Refresh(ctx context.Context) (*View, error) {
	return t.advance(ctx, func(ctx context.Context) (*version, error) {
		if intercept := t.catalog.config.Intercept; intercept != nil && intercept.Load != nil {
			if err := intercept.Load(ctx); err != nil {
				return nil, err
			}
		}
		var known *version
		if head := t.Head(); head != nil {
			known = head.version
		}
		return t.catalog.backend.load(ctx, t.id, known)
	})
}

// Outlived reports whether err is that of a file which has gone because v's
// snapshot has expired, as happens to a process that stalls for long enough.
func (v *View) Outlived(ctx context.Context, err error) bool {
	if v == nil || v.Snapshot == nil || !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	head, err := v.Table.Refresh(ctx)
	return errors.Is(err, storage.ErrUnavailable) || err == nil && head.meta.SnapshotByID(v.ID()) == nil
}

// advance makes the version that a load or a swap returns the head.
func (t *Table) advance(ctx context.Context, get func(context.Context) (*version, error)) (*View, error) {
	if err := t.loading.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.loading.Release()
	next, err := get(ctx)
	if err != nil {
		return nil, t.blame(err)
	}
	old := t.Head()
	if old != nil && old.meta.TableUUID() != next.meta.TableUUID() {
		return nil, t.blame(ErrReplaced)
	}
	view := old
	if old == nil || old.meta != next.meta {
		if view, err = newView(t, next, old); err != nil {
			return nil, t.blame(err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.head, t.files = view, next.store
	return view, nil
}

// Store returns the way to the table's files, under its newest credentials.
func (t *Table) Store() storage.Store {
	return storage.Router(func(context.Context, string) (storage.Store, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.files, nil
	})
}

// Create makes the table, and its namespace if need be. If someone else gets
// there first, it returns their table.
func (t *Table) Create(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec, formatVersion int, properties map[string]string) (*View, error) {
	namespace := t.id[:len(t.id)-1]
	// It may exist, or be forbidden and exist; creating the table will tell.
	remote, cancel := t.catalog.remote(ctx)
	defer cancel()
	namespaceErr := t.catalog.library.CreateNamespace(remote, namespace, nil)

	all := iceberg.Properties{table.PropertyFormatVersion: strconv.Itoa(formatVersion)}
	maps.Copy(all, properties)
	createErr := t.catalog.backend.create(ctx, t.id, schema, spec, all)
	v, err := t.Refresh(ctx)
	if errors.Is(err, ErrNoTable) && createErr != nil {
		if errors.Is(createErr, catalog.ErrNoSuchNamespace) && namespaceErr != nil {
			createErr = namespaceErr
		}
		return nil, t.blame(fmt.Errorf("creating it: %w", createErr))
	}
	return v, err
}
