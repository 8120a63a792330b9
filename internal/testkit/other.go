package testkit

import (
	"database/sql"
	"strings"

	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
)

// AsAnotherEngine opens a local table through iceberg-go's own catalog.
func (l *Lake) AsAnotherEngine() (*sqlcatalog.Catalog, *table.Table) {
	db := Must(sql.Open("sqlite", l.Config.Warehouse+"/catalog.db?_pragma=busy_timeout(10000)"))
	l.T.Cleanup(func() { Check(l.T, db.Close()) })
	catalog := Must(sqlcatalog.NewCatalog("nilas", db, sqlcatalog.SQLite, nil))
	return catalog, Must(catalog.LoadTable(l.T.Context(), strings.Split(l.Name, ".")))
}

// UpdateAsAnotherEngine commits updates that nilas knows nothing of.
func (l *Lake) UpdateAsAnotherEngine(updates ...table.Update) {
	catalog, loaded := l.AsAnotherEngine()
	_, _, err := catalog.CommitTable(l.T.Context(), loaded.Identifier(), nil, updates)
	Check(l.T, err)
}
