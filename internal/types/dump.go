package types

import (
	"bufio"
	"errors"
	"io"
)

// Dump writes v's memory as it is, for Load in the same process. It leaves
// errors to the writer's Flush.
func (v *Vector) Dump(w *bufio.Writer) {
	lengths := []int64{int64(len(v.Valid)), int64(len(v.Words)), int64(len(v.Offsets)), int64(len(v.Data))}
	for _, b := range [][]byte{Cast[byte](lengths), v.Valid, Cast[byte](v.Words), Cast[byte](v.Offsets), v.Data} {
		_, _ = w.Write(b)
	}
	for _, c := range v.Children {
		c.Dump(w)
	}
}

// DumpSize returns how many bytes Dump writes.
func (v *Vector) DumpSize() int {
	size := 4*8 + len(v.Valid) + 8*len(v.Words) + 4*len(v.Offsets) + len(v.Data)
	for _, c := range v.Children {
		size += c.DumpSize()
	}
	return size
}

// Load replaces v's entries by those that Dump wrote for the same field.
func (v *Vector) Load(r io.Reader) error {
	lengths := make([]int64, 4)
	if _, err := io.ReadFull(r, Cast[byte](lengths)); err != nil {
		return err
	}
	err := errors.Join(load(r, &v.Valid, lengths[0]), load(r, &v.Words, lengths[1]), load(r, &v.Offsets, lengths[2]), load(r, &v.Data, lengths[3]))
	for i := 0; err == nil && i < len(v.Children); i++ {
		err = v.Children[i].Load(r)
	}
	return err
}

func load[T byte | uint32 | int64](r io.Reader, into *[]T, n int64) error {
	*into, _ = Extend((*into)[:0], int(n))
	_, err := io.ReadFull(r, Cast[byte](*into))
	return err
}
