package reader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nilas-io/nilas/internal/expr"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A Split is a share of one snapshot's rows, as text to send to another machine.
// It names its files, so it can be read for as long as they last, even once the
// snapshot has expired. It holds no credentials.
type Split string

type splitContent struct {
	Table    string      `json:"table"` // the UUID
	SchemaID int         `json:"schema"`
	Where    string      `json:"where,omitempty"`
	Tasks    []splitTask `json:"tasks"`
}

type splitTask struct {
	File        splitFile
	Deletes     []splitFile `json:",omitempty"`
	Part, Parts int
}

type splitFile struct {
	File      mor.File
	Spec      int
	Partition []types.Value `json:",omitempty"`
}

func packFile(f *mor.File) splitFile {
	s := splitFile{*f, f.Partition.Spec.Stored.ID(), f.Partition.Values}
	s.File.Partition, s.File.Columns = types.Partition{}, nil
	return s
}

func (s splitFile) unpack(view *snapshot.View) (*mor.File, error) {
	spec := view.SpecByID(s.Spec)
	if spec == nil || len(spec.Fields) != len(s.Partition) {
		return nil, errors.New("the split has a partition that the table does not")
	}
	s.File.Partition = spec.Partition(s.Partition)
	return &s.File, nil
}

// Splits divides the rows that match a condition, which may be empty, into
// shares of about targetBytes of stored data. Each row is in just one.
func (t *Table) Splits(ctx context.Context, where string, targetBytes int64) (splits []Split, err error) {
	q, err := Query{Where: where}.bind(t.view)
	if err != nil {
		return nil, err
	}
	files, err := t.view.FileSet(ctx, q.Pruner())
	if err != nil {
		return nil, err
	}
	var shares [][]splitTask
	filled := max(targetBytes, 1)
	for _, f := range files.Data() {
		task := splitTask{File: packFile(f), Parts: max(1, min(len(f.SplitOffsets), int(f.Size/max(targetBytes, 1))))}
		for _, d := range files.DeletesFor(f) {
			task.Deletes = append(task.Deletes, packFile(d))
		}
		for task.Part = range task.Parts {
			if filled += f.Size / int64(task.Parts); filled > targetBytes {
				shares, filled = append(shares, nil), f.Size/int64(task.Parts)
			}
			shares[len(shares)-1] = append(shares[len(shares)-1], task)
		}
	}
	for _, tasks := range shares {
		text, err := json.Marshal(splitContent{t.view.Metadata().TableUUID().String(), t.view.SchemaID(), where, tasks})
		if err != nil {
			return nil, err
		}
		splits = append(splits, Split(text))
	}
	return splits, nil
}

// A Part is a Split and the means to read it.
type Part struct {
	table *Table
	split Split
}

// Part returns the Source of a split of this table. t need not be at the
// split's snapshot. A query of it adds its own condition to the split's.
func (t *Table) Part(split Split) Part { return Part{t, split} }

func (p Part) plan(_ context.Context, q Query, pick func(*types.Field) (*types.Field, error)) (j job, err error) {
	var content splitContent
	if err := json.Unmarshal([]byte(p.split), &content); err != nil {
		return j, fmt.Errorf("it is not a split: %w", err)
	}
	view := p.table.view
	schema := view.SchemaByID(content.SchemaID)
	if content.Table != view.Metadata().TableUUID().String() || schema == nil {
		return j, fmt.Errorf("the split is not of table %s, or is newer than this handle on it", view.Table.Name)
	}
	if j.query, err = bindQuery(schema, q, pick); err != nil {
		return j, err
	}
	if content.Where != "" {
		own, err := expr.Parse(content.Where, schema)
		if err != nil {
			return j, err
		}
		j.query.Filter = expr.And(schema, own, j.query.Filter)
	}
	j.source = view.Source
	deletes := view.Source.Deletes()
	for _, task := range content.Tasks {
		files := make([]*mor.File, 1+len(task.Deletes))
		for i, packed := range slices.Concat([]splitFile{task.File}, task.Deletes) {
			if files[i], err = packed.unpack(view); err != nil {
				return j, err
			}
		}
		j.tasks = append(j.tasks, scan.Task{
			File: files[0], Part: task.Part, Parts: task.Parts,
			Skip: func(ctx context.Context) (*mor.Mask, error) { return deletes.Dead(ctx, files[0], files[1:]) },
		})
	}
	return j, nil
}
