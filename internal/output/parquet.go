package output

import (
	"context"
	"io"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

type parquetFile struct {
	ctx   context.Context
	file  *mor.Writer
	group *types.Vector
}

// stream is a storage.Creator whose one file is an open stream.
type stream struct{ io.Writer }

func (s stream) Create(context.Context, string) (storage.Writer, error) { return s, nil }
func (stream) Close() error                                             { return nil }
func (stream) Abort()                                                   {}

func newParquet(ctx context.Context, out io.Writer, schema *types.Field) (Printer, error) {
	schema = schema.Renumbered() // a change has each column twice
	file, err := mor.Create(ctx, stream{out}, "on standard output", mor.Layout{Schema: schema})
	return &parquetFile{ctx, file, types.NewVector(schema)}, err
}

func (p *parquetFile) Prepare(rows *types.Vector) func() error {
	return func() error {
		if p.group.AppendRange(rows, 0, rows.Len()); p.group.Size() < mor.GroupBytes {
			return nil
		}
		return p.writeGroup()
	}
}

func (p *parquetFile) writeGroup() error {
	defer p.group.Reset(p.group.Field)
	return p.file.Write(p.ctx, p.group, types.Sequence(nil, 0, p.group.Len()))
}

func (*parquetFile) Flush() error { return nil }

func (p *parquetFile) Close() error {
	err := p.writeGroup()
	if err == nil {
		_, err = p.file.Close()
	}
	return err
}
