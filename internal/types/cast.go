//go:build amd64 || arm64 || riscv64 || ppc64le || loong64

package types

import "unsafe"

// Cast views a slice of integers as one of another width or sign, in the
// machine's byte order, which the build constraint holds to Parquet's.
func Cast[To, From ~byte | ~int32 | ~uint32 | ~int64 | ~uint64](from []From) []To {
	var t To
	var f From
	all := unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), uintptr(cap(from))*unsafe.Sizeof(f)/unsafe.Sizeof(t))
	return all[:uintptr(len(from))*unsafe.Sizeof(f)/unsafe.Sizeof(t)]
}
