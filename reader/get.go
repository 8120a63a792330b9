package reader

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/nilas-io/nilas/internal/bind"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/internal/types"
)

// Get returns the row of a key, given as one value for each key column, or nil
// if there is none. A value may be of any Go type that the column reads as.
func Get[T any](ctx context.Context, t *Table, key ...any) (*T, error) {
	rows, err := GetMany[T](ctx, t, [][]any{key})
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// GetMany is Get for many keys, reading each page only once. Its result is in
// the keys' order.
func GetMany[T any](ctx context.Context, t *Table, keys [][]any) ([]*T, error) {
	finder, err := t.lookups(ctx)
	if err != nil {
		return nil, err
	}
	values := make([][]types.Value, len(keys))
	for k, key := range keys {
		if len(key) != len(finder.Key) {
			return nil, fmt.Errorf("the key of table %s is %s, and %d values were given", t.view.Table.Name, strings.Join(t.Key(), ", "), len(key))
		}
		values[k] = make([]types.Value, len(key))
		for i, column := range finder.Key {
			if values[k][i], err = bind.Value(column, key[i]); err != nil {
				return nil, err
			}
		}
	}
	typed, err := boundTo[T](t)
	if err != nil {
		return nil, err
	}
	found, rowOf, err := finder.Find(ctx, values, typed.schema)
	if err != nil {
		return nil, err
	}
	rows, err := typed.from(found)
	out := make([]*T, len(keys))
	for k, row := range rowOf {
		if row >= 0 && err == nil {
			out[k] = &rows[row]
		}
	}
	return out, err
}

func boundTo[T any](t *Table) (*structs[T], error) {
	if known, ok := t.bound.Load(reflect.TypeFor[T]()); ok {
		return known.(*structs[T]), nil
	}
	typed := new(structs[T])
	_, err := typed.bind(t.view.Schema)
	if err == nil {
		t.bound.Store(reflect.TypeFor[T](), typed)
	}
	return typed, err
}

func (t *Table) lookups(ctx context.Context) (_ *scan.Finder, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finder == nil {
		t.finder, err = scan.NewFinder(ctx, t.view, t.cacheBytes)
	}
	return t.finder, err
}
