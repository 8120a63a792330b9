package index

import "math/bits"

// A Sieve is a Bloom filter of keys, with each key's bits in one word so that
// asking costs one load. It passes about one in a thousand of the other keys.
// Once filled, it is safe for concurrent use.
type Sieve []uint64

// NewSieve returns an empty sieve for n keys.
func NewSieve(n int) Sieve { return make(Sieve, n*3/8+1) }

func (s Sieve) place(k Key) (word, mask uint64) {
	word, _ = bits.Mul64(k.Hi, uint64(len(s)))
	return word, 1<<(k.Hi%64) | 1<<(k.Hi>>6%64) | 1<<(k.Hi>>12%64) | 1<<(k.Hi>>18%64) | 1<<(k.Hi>>24%64)
}

// Add makes the sieve pass a key.
func (s Sieve) Add(k Key) {
	word, mask := s.place(k)
	s[word] |= mask
}

// AppendPassing appends the positions of the keys that pass.
func (s Sieve) AppendPassing(dst []uint32, keys []Key) []uint32 {
	for i, k := range keys {
		if word, mask := s.place(k); s[word]&mask == mask {
			dst = append(dst, uint32(i))
		}
	}
	return dst
}
