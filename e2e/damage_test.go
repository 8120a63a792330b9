package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/internal/storage"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

// TestDamageIsLoud cuts and corrupts each file that a snapshot has. Scans that
// prune by bounds, indexes and filters must be right or name the file. -long
// damages every byte.
func TestDamageIsLoud(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			t.Parallel()
			l, random := NewLake(t, "v", "id"), rand.New(rand.NewPCG(1, 1))
			l.Pipeline.FormatVersion = version
			want := damageable(l)
			catalog, refused := l.Catalog(), 0
			var picked []model.Row
			for _, row := range want {
				if row["id"] == model.Int(7) || row["id"] == model.Int(2900) {
					picked = append(picked, row)
				}
			}
			read := func() error {
				view, err := catalog.Load(t.Context(), l.Name)
				Check(t, err)
				for where, want := range map[string][]model.Row{"id < 40 OR id > 2990": ends(want), "id IN (7, 2900)": picked} {
					got, err := Scan(t.Context(), view, where)
					if err != nil {
						return err
					}
					if diff := model.Diff(got, want); diff != "" {
						return errors.New(diff)
					}
				}
				return nil
			}
			Check(t, read())
			for _, file := range filesOfHead(t, l.Head()) {
				whole := Must(os.ReadFile(file))
				try := func(what string, content []byte) {
					Check(t, os.WriteFile(file, content, 0o600))
					if err := read(); err != nil && !strings.Contains(err.Error(), path.Base(file)) {
						t.Errorf("%s of %s, which has %d: %.300v", what, path.Base(file), len(whole), err)
					} else if err != nil {
						refused++
					}
				}
				step := len(whole)/40 + 1
				if *long {
					step = 1
				}
				for at := random.IntN(step); at < len(whole); at += step {
					changed := bytes.Clone(whole)
					changed[at] ^= 1 << random.IntN(8)
					try(fmt.Sprint("a wrong bit in byte ", at), changed)
				}
				for _, length := range []int{0, 4, len(whole) / 2, len(whole) - 16, len(whole) - 1} {
					try(fmt.Sprint("only ", length, " bytes"), whole[:length])
				}
				Check(t, os.WriteFile(file, whole, 0o600))
			}
			if refused < 100 {
				t.Errorf("only %d reads failed", refused)
			}
		})
	}
}

func ends(rows []model.Row) []model.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row model.Row) bool {
		id, _ := strconv.Atoi(fmt.Sprint(row["id"]))
		return id >= 40 && id <= 2990
	})
}

// damageable fills a table with a sorted file of several pages, and a delta that deletes from it.
func damageable(l *Lake) []model.Row {
	table := model.Table{Key: []string{"id"}, OrderBy: "v"}
	for round, ids := range []int{3000, 20} {
		var records []model.Row
		for id := range ids {
			records = append(records, model.Row{"id": model.Int(id), "v": model.Int(round), "op": []string{"u", "d"}[round*id%2], "tags": []any{model.Int(id % 3)}})
			table.Apply(records[id])
		}
		if l.Pipeline.NoLineage = true; l.Ingest(records...).Commits > 0 && round == 0 {
			l.Compact(true)
		}
	}
	return table.Rows()
}

func filesOfHead(t *testing.T, head *snapshot.View) (paths []string) {
	locations := []string{head.Snapshot.ManifestList}
	for _, m := range Must(head.Manifests(t.Context())) {
		locations = append(locations, m.FilePath())
	}
	files := Must(head.FileSet(t.Context(), nil))
	for _, f := range slices.Concat(files.Data(), files.Deletes()) {
		locations = append(locations, f.Path)
	}
	for _, location := range locations {
		paths = append(paths, Must(storage.LocalPath(location)))
	}
	return paths
}
