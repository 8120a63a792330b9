// Package index maps a key to where its row is and to its version.
//
// It is an open-addressed hash table in flat arrays that hold no pointers, so
// the garbage collector never reads it. Each run of slots is kept in hash
// order: a miss then ends as early as a hit, even at nine tenths full, and
// growing is one sequential copy. The table is cut into shards of staggered
// sizes, so that it grows in small steps and its bytes per key stay level.
//
// An Index is not safe for concurrent use. A Hasher is.
package index

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// A Key stands for one value of a table's key.
type Key struct{ Hi, Lo uint64 }

// A Hasher makes Keys. Its seed is random, so no input can be chosen to collide.
type Hasher struct{ seed uint64 }

// NewHasher returns a Hasher with a fresh seed.
func NewHasher() Hasher { return Hasher{rand.Uint64()} }

// Word returns the key of an 8-byte value. Each step can be undone, so no two
// values share a key.
func (h Hasher) Word(word int64) Key {
	x := uint64(word) ^ h.seed
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	return Key{Hi: x ^ x>>32}
}

// Bytes returns the 128-bit hash of a longer value.
func (h Hasher) Bytes(b []byte) Key {
	sum := xxh3.Hash128Seed(b, h.seed)
	return Key{sum.Hi, sum.Lo}
}

// An Entry is what the index holds for a key. File is never 0.
type Entry struct {
	File, Position uint32
	Version        int64
}

const (
	shardBits = 8
	maxLoad   = 0.88
	growth    = 1.25
	// A run may reach past the last home slot, into this many more.
	overhang = 16
)

// An Index is a table from Key to Entry.
type Index struct {
	// A slot is the key's Hi, the file and position, then if needed the version
	// and the key's Lo. An empty slot has no file.
	stride, versionAt, loAt int

	shards [1 << shardBits]shard
	sink   uint64
}

type shard struct {
	words        []uint64
	homes        uint64
	count, limit int
}

// New returns an empty index. wide says that keys come from Hasher.Bytes, and
// versioned that entries have versions; each takes 8 bytes a slot.
func New(wide, versioned bool) *Index {
	x := &Index{stride: 2}
	if versioned {
		x.versionAt = x.stride
		x.stride++
	}
	if wide {
		x.loAt = x.stride
		x.stride++
	}
	for i := range x.shards {
		x.resize(i, 0)
	}
	return x
}

// Len returns the number of keys.
func (x *Index) Len() (n int) {
	for i := range x.shards {
		n += x.shards[i].count
	}
	return n
}

// Size returns the bytes that the index takes.
func (x *Index) Size() (bytes int) {
	for i := range x.shards {
		bytes += 8 * cap(x.shards[i].words)
	}
	return bytes
}

// KeysIn returns about how many keys fit in so many bytes.
func (x *Index) KeysIn(bytes int64) int {
	return int(float64(bytes) / float64(8*x.stride) * maxLoad * 2 / (1 + growth))
}

func shardOf(hi uint64) int { return int(hi >> (64 - shardBits)) }

func (s *shard) home(hi uint64) int {
	slot, _ := bits.Mul64(hi<<shardBits, s.homes)
	return int(slot)
}

// Warm pulls the keys' slots into the processor's cache. Its loads are
// independent and so overlap, which those of one Find after another cannot.
func (x *Index) Warm(keys []Key) {
	var sum uint64
	for _, k := range keys {
		s := &x.shards[shardOf(k.Hi)]
		at := s.home(k.Hi) * x.stride
		sum += s.words[at] + s.words[at+8] + s.words[at+16]
	}
	x.sink = sum
}

// WarmBatch is how many keys are best given to one call of Warm.
const WarmBatch = 64

// A Slot is where a key is or would go. Any change to the index voids it.
type Slot struct {
	at    int
	Found bool
}

// Find looks a key up. The Entry is zero if it is not found.
func (x *Index) Find(k Key) (Entry, Slot) {
	s := &x.shards[shardOf(k.Hi)]
	words := s.words
	// The last slot is always empty, so every search ends.
	at := s.home(k.Hi) * x.stride
	for ; words[at+1] != 0 && words[at] <= k.Hi; at += x.stride {
		if words[at] == k.Hi && (x.loAt == 0 || words[at+x.loAt] == k.Lo) {
			return x.entry(words[at:]), Slot{at, true}
		}
	}
	return Entry{}, Slot{at, false}
}

func (x *Index) entry(slot []uint64) Entry {
	e := Entry{File: uint32(slot[1] >> 32), Position: uint32(slot[1])}
	if x.versionAt != 0 {
		e.Version = int64(slot[x.versionAt])
	}
	return e
}

// Put sets the entry of the key for which Find has just returned slot.
func (x *Index) Put(slot Slot, k Key, e Entry) {
	s := &x.shards[shardOf(k.Hi)]
	if !slot.Found {
		if s.count >= s.limit {
			x.resize(shardOf(k.Hi), s.count+1)
			_, slot = x.Find(k)
		}
		end := slot.at
		for s.words[end+1] != 0 {
			end += x.stride
		}
		if end+x.stride == len(s.words) {
			s.words = x.lengthen(s.words)
		}
		copy(s.words[slot.at+x.stride:], s.words[slot.at:end])
		s.count++
	}
	words := s.words[slot.at:]
	words[0], words[1] = k.Hi, uint64(e.File)<<32|uint64(e.Position)
	if x.versionAt != 0 {
		words[x.versionAt] = uint64(e.Version)
	}
	if x.loAt != 0 {
		words[x.loAt] = k.Lo
	}
}

// lengthen adds to the overhang without the spare capacity of append.
func (x *Index) lengthen(words []uint64) []uint64 {
	longer := make([]uint64, len(words)+4*overhang*x.stride)
	copy(longer, words)
	return longer
}

// Reserve makes room for n keys in all.
func (x *Index) Reserve(n int) {
	for i := range x.shards {
		if share := n >> shardBits; share > x.shards[i].limit {
			x.resize(i, share)
		}
	}
}

// Sweep removes the entries that keep refuses, and gives back their memory.
func (x *Index) Sweep(keep func(Entry) bool) {
	for i := range x.shards {
		s := &x.shards[i]
		for at := 0; at < len(s.words); at += x.stride {
			if s.words[at+1] != 0 && !keep(x.entry(s.words[at:])) {
				s.words[at+1] = 0
				s.count--
			}
		}
		x.resize(i, s.count)
	}
}

// resize rebuilds a shard at the least of its sizes that holds n keys.
func (x *Index) resize(i, n int) {
	s := &x.shards[i]
	homes := 16 * math.Pow(growth, float64(i)/float64(len(x.shards)))
	for int(homes*maxLoad) < n {
		homes *= growth
	}
	old, stride := s.words, x.stride
	s.homes, s.limit = uint64(homes), int(homes*maxLoad)
	words := make([]uint64, (int(s.homes)+overhang+min(int(s.homes)/256, 8*overhang))*stride)
	next := 0
	for from := 0; from < len(old); from += stride {
		if old[from+1] == 0 {
			continue
		}
		at := max(next, s.home(old[from])*stride)
		if next = at + stride; next == len(words) {
			words = x.lengthen(words)
		}
		for w := range stride {
			words[at+w] = old[from+w]
		}
	}
	s.words = words
}
