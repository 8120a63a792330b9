package scan

import (
	"context"

	"github.com/nilas-io/nilas/mor"
	"github.com/nilas-io/nilas/snapshot"
)

// A Differ walks from snapshot to snapshot and says which stored rows ceased to
// be live and which became so. It compares files and deletes, so it needs no
// history in between. A row that was only rewritten is on both sides.
type Differ struct {
	at            *snapshot.View
	before, after snapshot.FileSet
}

// NewDiffer starts at a view, and minds only the files that keep wants, or all if it is nil.
func NewDiffer(from *snapshot.View, keep snapshot.Pruner) *Differ {
	return &Differ{from, snapshot.FileSet{Keep: keep}, snapshot.FileSet{Keep: keep}}
}

// Step moves to another view. After an error the Differ is of no more use.
func (d *Differ) Step(ctx context.Context, to *snapshot.View) (left, came []Task, err error) {
	for _, set := range []*snapshot.FileSet{&d.before, &d.after} {
		if _, err := set.Advance(ctx, d.at); err != nil {
			return nil, nil, err
		}
	}
	d.at = to
	diff, err := d.after.Advance(ctx, to)
	if err != nil {
		return nil, nil, err
	}
	oldDeletes, newDeletes := to.Source.Deletes(), to.Source.Deletes()
	left, came = Tasks(&d.before, oldDeletes, snapshot.DataOf(diff.Removed)), Tasks(&d.after, newDeletes, snapshot.DataOf(diff.Added))
	var stayed []*mor.File
	for _, f := range d.after.Touched(diff) {
		if d.before.Find(f.Path) != nil {
			stayed = append(stayed, f)
		}
	}
	wasDead, err := d.before.Dead(ctx, oldDeletes, stayed)
	if err != nil {
		return nil, nil, err
	}
	isDead, err := d.after.Dead(ctx, newDeletes, stayed)
	if err != nil {
		return nil, nil, err
	}
	only := func(tasks []Task, f *mor.File, rows *mor.Mask) []Task {
		if rows.Count() == 0 {
			return tasks
		}
		return append(tasks, Task{File: f, Skip: func(context.Context) (*mor.Mask, error) { return rows.Complement(f.Rows), nil }})
	}
	for i, f := range stayed {
		left, came = only(left, f, isDead[i].Minus(wasDead[i])), only(came, f, wasDead[i].Minus(isDead[i]))
	}
	return left, came, nil
}
