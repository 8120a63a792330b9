package scan

import (
	"github.com/nilas-io/nilas/index"
	"github.com/nilas-io/nilas/internal/types"
)

// IsNarrow reports whether a key of these columns is held exactly, in one word.
func IsNarrow(key []*types.Field) bool { return len(key) == 1 && key[0].InWords() }

// AppendKeys appends the index key of each row of a key's columns. That of a
// row with a null in them means nothing.
func AppendKeys(dst []index.Key, h index.Hasher, columns []*types.Vector) []index.Key {
	first := columns[0]
	if len(columns) > 1 {
		return AppendHashes(dst, h, columns)
	}
	dst, keys := types.Extend(dst, first.Len())
	if first.Field.InWords() {
		for i, word := range first.Words {
			keys[i] = h.Word(word)
		}
		return dst
	}
	for i := range keys {
		keys[i] = h.Bytes(first.Bytes(i))
	}
	return dst
}

// AppendHashes appends a hash of each row of any columns.
func AppendHashes(dst []index.Key, h index.Hasher, columns []*types.Vector) []index.Key {
	var joined []byte
	for i := range columns[0].Len() {
		joined = types.AppendRowKey(joined[:0], columns, i)
		dst = append(dst, h.Bytes(joined))
	}
	return dst
}
