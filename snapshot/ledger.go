package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/apache/iceberg-go"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// A ledger is clean-up's memory. Losing it only delays deletions. Paths are
// relative to the table's location.
type ledger struct {
	// unreached says when each candidate was recorded, in milliseconds.
	unreached map[string]int64
	// adopted are other engines' files that a snapshot reached.
	adopted map[string]bool
}

func newLedger() ledger { return ledger{map[string]int64{}, map[string]bool{}} }

// A ledger is stored as Parquet, with no time for an adopted file. Its property
// gives the file's name, rows and size.
var ledgerSchema = types.NewSchema(&types.Field{ID: 1, Name: "path", Kind: types.Binary}, &types.Field{ID: 2, Name: "unreached_since", Kind: types.Long})

func (v *View) ledgerFile() *mor.File {
	f := &mor.File{Format: iceberg.ParquetFile}
	_, _ = fmt.Sscan(v.properties[ledgerProperty], &f.Path, &f.Rows, &f.Size) // without one, it has no rows
	f.Path = v.privatePath(f.Path)
	return f
}

func (v *View) readLedger(ctx context.Context) (ledger, error) {
	l := newLedger()
	err := v.Source.Scan(ctx, v.ledgerFile(), ledgerSchema, nil, func(batch *types.Vector, _ []uint32) error {
		for i, since := range batch.Children[1].Words {
			if relative := string(batch.Children[0].Bytes(i)); batch.Children[1].Valid[i] == 0 {
				l.adopted[relative] = true
			} else {
				l.unreached[relative] = since
			}
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return l, err
}

// write returns the property that names the new file.
func (l ledger) write(ctx context.Context, to storage.Creator, location string) (string, error) {
	rows := types.NewVector(ledgerSchema)
	add := func(relative string, since types.Value) {
		rows.Children[0].AppendBytes([]byte(relative))
		rows.Children[1].Append(since)
		rows.EndNested()
	}
	for relative, since := range l.unreached {
		add(relative, types.Value{Word: since})
	}
	for relative := range l.adopted {
		add(relative, types.Null)
	}
	f, err := mor.WriteFile(ctx, to, location, mor.Layout{Schema: ledgerSchema}, rows, types.Sequence(nil, 0, rows.Len()))
	if err != nil {
		return "", err
	}
	return fmt.Sprint(path.Base(location), " ", f.Rows, " ", f.Size), nil
}
