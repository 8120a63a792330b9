package snapshot

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
)

// sqlBackend is the catalog that PyIceberg and Java's JDBC catalog share.
// iceberg-go makes its tables and lists them. Loading and swapping are done
// here, so that unchanged metadata is not read again, the new file joins the
// commit's one wave of uploads, and the swap compares the whole version.
type sqlBackend struct {
	catalog *Catalog
	db      *sql.DB
	name    string
	store   storage.Store
}

func (c *Catalog) openSQLite(file string) error {
	warehouse, err := c.warehouse()
	if err != nil {
		return err
	}
	if file == "" {
		if storage.IsS3(warehouse) {
			return errors.New("a warehouse in S3 needs --catalog: a REST or postgres:// address, glue, or sqlite:PATH")
		}
		file = strings.TrimPrefix(warehouse, "file://") + "/catalog.db"
	}
	if file, err = filepath.Abs(file); err != nil {
		return err
	}
	if _, err := os.Stat(file); c.config.MustExist && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, since %s does not exist; --warehouse or NILAS_WAREHOUSE names another folder", ErrNoTable, file)
	}
	if err := new(storage.Local).MakeFolder(filepath.Dir(file)); err != nil {
		return err
	}
	address := url.URL{Scheme: "file", Path: file, RawQuery: "_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return err
	}
	return c.openSQL(db, sqlcatalog.SQLite)
}

func (c *Catalog) openPostgres() error {
	config, err := pgx.ParseConfig(c.config.Catalog)
	if err != nil { // whose text may hold the password
		return errors.New("it is not a valid Postgres address")
	}
	return c.openSQL(stdlib.OpenDB(*config), sqlcatalog.Postgres)
}

func (c *Catalog) openSQL(db *sql.DB, dialect sqlcatalog.SupportedDialect) (err error) {
	b := &sqlBackend{catalog: c, db: db, name: cmp.Or(c.config.Properties["name"], "nilas")}
	b.store = c.route(func(ctx context.Context) (storage.Store, error) { return c.aws.S3(ctx, c.config.Properties) })
	for attempt := range 5 { // processes that start together race to set the database up
		if c.library, err = sqlcatalog.NewCatalog(b.name, db, dialect, nil); err == nil {
			c.backend = b
			return nil
		}
		time.Sleep(parallel.Backoff(attempt+1, 10*time.Millisecond, time.Second))
	}
	return errors.Join(err, db.Close())
}

func sqlMayPass(err error) bool {
	var connect *pgconn.ConnectError
	var postgres *pgconn.PgError
	var lite *sqlite.Error
	switch {
	case errors.As(err, &postgres): // connection, rollback, resources, operator
		return slices.Contains([]string{"08", "40", "53", "57"}, postgres.Code[:2])
	case errors.As(err, &lite):
		return slices.Contains([]int{sqlitecodes.SQLITE_BUSY, sqlitecodes.SQLITE_FULL, sqlitecodes.SQLITE_IOERR}, lite.Code()&0xff)
	}
	return errors.As(err, &connect) || errors.Is(err, driver.ErrBadConn)
}

func (b *sqlBackend) close() error { return b.db.Close() }

const thisTable = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3"

func (b *sqlBackend) arguments(id table.Identifier, more ...any) []any {
	return append([]any{b.name, strings.Join(id[:len(id)-1], "."), id[len(id)-1]}, more...)
}

func (b *sqlBackend) load(ctx context.Context, id table.Identifier, known *version) (*version, error) {
	v := &version{store: b.store}
	err := b.db.QueryRowContext(ctx, "SELECT metadata_location FROM iceberg_tables WHERE "+thisTable, b.arguments(id)...).Scan(&v.location)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, ErrNoTable
	case err != nil:
		return nil, err
	case known != nil && known.location == v.location:
		return known, nil
	}
	if err := b.catalog.refuseCopy(id, v.location); err != nil {
		return nil, err
	}
	if v.meta, err = readMetadata(ctx, b.store, v.location); errors.Is(err, fs.ErrNotExist) {
		// Clean-up may have taken it since, if this was slow.
		if again, againErr := b.load(ctx, id, v); again != v {
			return again, againErr
		}
	}
	return v, err
}

// refuseCopy stops a copy of a warehouse from using the original's files, which
// its clean-up would delete.
func (c *Catalog) refuseCopy(id table.Identifier, location string) error {
	if c.config.Catalog != "" {
		return nil
	}
	warehouse, err := c.warehouse()
	if err != nil {
		return err
	}
	home, _, _ := strings.Cut(strings.TrimPrefix(location, "file://"), "/"+strings.Join(id, "/")+"/metadata/")
	ours, ourErr := os.Stat(strings.TrimPrefix(warehouse, "file://") + "/catalog.db")
	theirs, theirErr := os.Stat(home + "/catalog.db")
	if ourErr == nil && theirErr == nil && !os.SameFile(ours, theirs) {
		return fmt.Errorf("its files belong to the warehouse %s; Iceberg names files by their full paths, so a warehouse cannot be copied", home)
	}
	return nil
}

func readMetadata(ctx context.Context, store storage.Store, location string) (meta table.Metadata, err error) {
	data, err := store.Get(ctx, location)
	if err != nil {
		return nil, err
	}
	if strings.Contains(path.Base(location), ".gz") {
		var unzipped *gzip.Reader
		if unzipped, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			meta, err = table.ParseMetadata(unzipped)
		}
	} else {
		meta, err = table.ParseMetadataBytes(data)
	}
	if err != nil {
		return nil, fmt.Errorf("file %s: %v", location, err) //nolint:errorlint // an early end is damage here, not an outage
	}
	return meta, nil
}

// metadataNumber returns the number that starts a metadata file's name, or -1.
func metadataNumber(location string) (n int) {
	if _, err := fmt.Sscanf(path.Base(location), "%d-", &n); err != nil {
		return -1
	}
	return n
}

func (b *sqlBackend) write(ctx context.Context, to storage.Creator, meta table.Metadata, number int) (*version, error) {
	folder := strings.TrimRight(meta.Properties().Get(table.WriteMetadataPathKey, meta.Location()+"/metadata"), "/")
	v := &version{meta, fmt.Sprintf("%s/%05d-%s.metadata.json", folder, number, uuid.New()), b.store}
	data, err := json.Marshal(meta)
	if err != nil {
		return nil, err
	}
	return v, storage.Put(ctx, to, v.location, data)
}

func (b *sqlBackend) create(ctx context.Context, id table.Identifier, schema *iceberg.Schema, spec iceberg.PartitionSpec, properties iceberg.Properties) error {
	location, err := b.catalog.tableLocation(id)
	if err != nil {
		return err
	}
	meta, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, location, properties)
	if err != nil {
		return err
	}
	v, err := b.write(ctx, b.store, meta, 0)
	if err != nil {
		return err
	}
	return b.change(ctx, catalog.ErrTableAlreadyExists,
		"INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
		b.arguments(id, v.location))
}

func (b *sqlBackend) propose(ctx context.Context, id table.Identifier, base *version, p *proposal, stage *storage.Stage) (func(context.Context) (*version, error), error) {
	meta, err := table.UpdateTableMetadata(base.meta, p.updates, base.location)
	if err != nil {
		return nil, err
	}
	v, err := b.write(ctx, stage, meta, metadataNumber(base.location)+1)
	return func(ctx context.Context) (*version, error) {
		return v, b.change(ctx, table.ErrCommitFailed,
			"UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 WHERE "+thisTable+" AND metadata_location = $5",
			b.arguments(id, v.location, base.location))
	}, err
}

// change runs a statement, and returns lost if it changed no row.
func (b *sqlBackend) change(ctx context.Context, lost error, statement string, arguments []any) error {
	result, err := b.db.ExecContext(ctx, statement, arguments...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return lost
}
