package types

import "slices"

// Extend lengthens s by n elements of any content, and returns them too.
func Extend[T any](s []T, n int) (all, added []T) {
	if len(s)+n > cap(s) { // append's steps of a quarter would copy a large column five times
		s = slices.Grow(s, max(n, len(s)*3/4))
	}
	all = s[:len(s)+n]
	return all, all[len(s):]
}

// scaled returns s with room for at least scale times its length.
func scaled[T any](s []T, scale float64) []T {
	if n := int(float64(len(s)) * scale); n > cap(s) {
		return append(make([]T, 0, n+n/16), s...)
	}
	return s
}

func appendAll[T any](s, more []T) []T {
	s, tail := Extend(s, len(more))
	copy(tail, more)
	return s
}

// Repeat appends x to s n times. It may overwrite any of the spare capacity.
func Repeat[T any](s []T, x T, n int) []T {
	// Between a sparse column's values, a fixed number of stores beats a loop whose end cannot be guessed.
	if end := len(s) + n; n <= 64 && end+16 <= cap(s) {
		for at := len(s); at < end; at += 16 {
			p := (*[16]T)(s[at : at+16 : at+16])
			p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7] = x, x, x, x, x, x, x, x
			p[8], p[9], p[10], p[11], p[12], p[13], p[14], p[15] = x, x, x, x, x, x, x, x
		}
		return s[:end]
	}
	return repeatAll(s, []T{x}, n)
}

func repeatAll[T any](s, pattern []T, n int) []T {
	s, tail := Extend(s, n*len(pattern))
	for done := copy(tail, pattern); done < len(tail); {
		done += copy(tail[done:], tail[:done])
	}
	return s
}

// Gather appends the elements of src at the given positions to dst.
func Gather[T any](dst, src []T, positions []uint32) []T {
	dst, tail := Extend(dst, len(positions))
	for i, p := range positions {
		tail[i] = src[p]
	}
	return dst
}

// Sequence appends the positions from:to to dst.
func Sequence(dst []uint32, from, to int) []uint32 {
	dst, tail := Extend(dst, to-from)
	for i := range tail {
		tail[i] = uint32(from + i)
	}
	return dst
}
