package testkit

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/testkit/model"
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

// AppendAsAnotherEngine adds rows in one file, whatever their keys.
func (l *Lake) AppendAsAnotherEngine(rows ...model.Row) {
	_, loaded := l.AsAnotherEngine()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, Must(table.SchemaToArrowSchema(loaded.Schema(), nil, false, false)), bytes.NewReader(Must(json.Marshal(rows))))
	Check(l.T, err)
	Must(loaded.AppendTable(l.T.Context(), array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), batch.NumRows(), nil))
}
