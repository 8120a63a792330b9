// Package snapshot talks to catalogs. It loads a table's metadata, says which
// files make up a snapshot, and is the only code that changes a table: see
// commit.go for the protocol, retention.go for history and clean.go for deletion.
//
// A Catalog, a Table and a View are safe for concurrent use. A View never
// changes. A Committer and a FileSet each belong to one goroutine.
//
// Programs need only Config and Catalog from here, to pass to packages reader
// and writer. The rest serves nilas's own packages and may change in any release.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/storage"
)

// Config says where tables are. The zero value is the command line's default.
type Config struct {
	// Warehouse is the folder or s3:// address under which new tables go. The
	// default is $NILAS_WAREHOUSE, or else ./warehouse. To a REST catalog it is
	// the name of a warehouse, and has no default.
	Warehouse string
	// Catalog is an http(s):// address of a REST catalog, a postgres:// address,
	// "glue", or sqlite:PATH. The default is $NILAS_CATALOG, or else SQLite at
	// catalog.db in the warehouse.
	Catalog string
	// Properties configure the catalog and S3, under Iceberg's usual names.
	Properties map[string]string
	// MustExist says not to make a SQLite catalog that is missing.
	MustExist bool

	// Intercept, if set, lets nilas's tests stand between it and the outside.
	Intercept *Interceptor
}

// An Interceptor wraps storage and catalog calls, to fail or delay them.
type Interceptor struct {
	Store func(storage.Store) storage.Store
	Load  func(ctx context.Context) error // called before the catalog is asked
	Swap  func(ctx context.Context, swap func(context.Context) error) error
}

// ErrNoTable reports a table that does not exist.
var ErrNoTable = errors.New("there is no such table")

// A Catalog is an open connection to a catalog.
type Catalog struct {
	config  Config
	aws     storage.AWS
	library catalog.Catalog
	backend backend
}

// A backend is what differs between catalogs.
type backend interface {
	// load returns the table's metadata, which may be known if that is current.
	load(ctx context.Context, id table.Identifier, known *version) (*version, error)
	create(ctx context.Context, id table.Identifier, schema *iceberg.Schema, spec iceberg.PartitionSpec, properties iceberg.Properties) error
	// propose prepares a swap. It may add to stage, which is uploaded before the
	// swap is called.
	propose(ctx context.Context, id table.Identifier, base *version, p *proposal, stage *storage.Stage) (swap func(context.Context) (*version, error), err error)
	close() error
}

// A version is one metadata file of a table, and the way to its other files.
type version struct {
	meta     table.Metadata
	location string
	store    storage.Store
}

// A proposal is a change to a table's metadata, and what it takes for granted.
type proposal struct {
	requirements []table.Requirement
	updates      []table.Update
	// trims says that the updates remove snapshots, which a new ref may need.
	trims bool
}

// OpenCatalog connects to a catalog. The caller closes it.
func OpenCatalog(ctx context.Context, config Config) (*Catalog, error) {
	config.Warehouse = strings.TrimRight(cmp.Or(config.Warehouse, os.Getenv("NILAS_WAREHOUSE")), "/")
	config.Catalog = cmp.Or(config.Catalog, os.Getenv("NILAS_CATALOG"))
	c := &Catalog{config: config}
	var err error
	switch scheme, path, _ := strings.Cut(config.Catalog, ":"); scheme {
	case "http", "https":
		err = c.openREST(ctx)
	case "glue":
		err = c.openGlue(ctx)
	case "postgres", "postgresql":
		err = c.openPostgres()
	case "", "sqlite":
		err = c.openSQLite(path)
	default:
		err = errors.New("give an http(s):// or postgres:// address, glue, or sqlite:PATH")
	}
	if err != nil {
		return nil, fmt.Errorf("opening the catalog %s: %w", withoutSecrets(config.Catalog), transient(err))
	}
	return c, nil
}

func withoutSecrets(address string) string {
	u, err := url.Parse(address)
	switch {
	case address == "":
		return "in the warehouse"
	case err != nil || u.Scheme == "" && address != "glue":
		return "at the given address"
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// transient marks the errors that an outage causes.
func transient(err error) error {
	if err != nil && (storage.MayPass(err) || sqlMayPass(err) || restMayPass(err)) {
		return storage.Unavailable(err)
	}
	return err
}

// warehouse returns the location under which new tables go.
func (c *Catalog) warehouse() (string, error) {
	place := cmp.Or(c.config.Warehouse, "warehouse")
	if storage.IsS3(place) {
		return place, nil
	}
	if strings.HasPrefix(place, "file:") || strings.Contains(place, "://") {
		path, err := storage.LocalPath(place)
		return "file://" + path, err
	}
	path, err := filepath.Abs(place)
	if strings.ContainsAny(path, "#?") {
		return "", fmt.Errorf("other engines would take the # or ? in %s for the end of the path; choose another folder", path)
	}
	return "file://" + path, err
}

func (c *Catalog) tableLocation(id table.Identifier) (string, error) {
	warehouse, err := c.warehouse()
	return warehouse + "/" + strings.Join(id, "/"), err
}

// route returns a store that reaches S3 through s3, and local files directly.
func (c *Catalog) route(s3 func(context.Context) (storage.Store, error)) storage.Store {
	var store storage.Store = storage.Router(func(ctx context.Context, location string) (storage.Store, error) {
		if storage.IsS3(location) {
			return s3(ctx)
		}
		return storage.Local{}, nil
	})
	if c.config.Intercept != nil && c.config.Intercept.Store != nil {
		store = c.config.Intercept.Store(store)
	}
	return store
}

// Close ends the connection.
func (c *Catalog) Close() error { return c.backend.close() }

// Tables returns the name of every table, in order.
func (c *Catalog) Tables(ctx context.Context) ([]string, error) {
	var names []string
	namespaces, err := c.library.ListNamespaces(ctx, nil)
	seen := map[string]bool{}
	for i := 0; err == nil && i < len(namespaces); i++ {
		name := strings.Join(namespaces[i], ".")
		if seen[name] {
			continue
		}
		seen[name] = true
		for id, err := range c.library.ListTables(ctx, namespaces[i]) {
			if err != nil {
				return nil, err
			}
			names = append(names, strings.Join(id, "."))
		}
		if c.library.CatalogType() != catalog.Glue { // whose namespaces do not nest
			var inner []table.Identifier
			inner, err = c.library.ListNamespaces(ctx, namespaces[i])
			namespaces = append(namespaces, inner...)
		}
	}
	slices.Sort(names)
	return names, err
}

// ParseName splits namespace.name.
func ParseName(name string) (table.Identifier, error) {
	id := strings.Split(name, ".")
	unsafe := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`/\#?%:`, r) }
	if len(id) < 2 || slices.Contains(id, "") || strings.ContainsFunc(name, unsafe) {
		return nil, fmt.Errorf(`%q is not a table's name: write namespace.name, such as shop.orders, with no spaces and none of /\#?%%: in it`, name)
	}
	return id, nil
}
