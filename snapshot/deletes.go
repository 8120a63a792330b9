package snapshot

import (
	"context"
	"maps"
	"slices"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/mor"
)

// A Grouping says which data files share a position-delete file.
type Grouping func(data *mor.File) string

// ByPartition is the Grouping that makes the fewest files.
func ByPartition(data *mor.File) string { return data.Partition.Key }

// ByDataFile is the Grouping that lets readers and planners match deletes exactly.
func ByDataFile(data *mor.File) string { return data.Path }

// AddDeletes stages deletions in the form that the table's version asks for: a
// Puffin file of vectors, or position-delete files.
func (c *Change) AddDeletes(ctx context.Context, head *View, deletions []mor.Deletion, group Grouping) error {
	if len(deletions) == 0 {
		return nil
	}
	if head.FormatVersion() >= 3 {
		kind := vectorFile
		if head.Table.refusesPuffin.Load() {
			kind = fallbackVectorFile
		}
		vectors, err := mor.WriteVectors(ctx, &c.Stage, head.NewPath(kind), deletions)
		c.Added = append(c.Added, vectors...)
		return err
	}
	groups := map[string][]mor.Deletion{}
	for _, d := range deletions {
		groups[group(d.Data)] = append(groups[group(d.Data)], d)
	}
	files, err := parallel.Map(ctx, parallel.Cores(), slices.Collect(maps.Values(groups)), func(ctx context.Context, d []mor.Deletion) (*mor.File, error) {
		return mor.WritePositions(ctx, &c.Stage, head.NewPath(DataFile), d)
	})
	c.Added = append(c.Added, files...)
	return err
}
