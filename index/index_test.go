package index

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func keyOf(h Hasher, wide bool, n int) Key {
	if !wide {
		return h.Word(int64(n))
	}
	k := h.Bytes(strconv.AppendInt(nil, int64(n/2), 10))
	k.Lo += uint64(n % 2) // pairs that differ only in Lo
	return k
}

func TestTheIndexIsAMap(t *testing.T) {
	for layout := range 4 {
		wide, versioned := layout&1 != 0, layout&2 != 0
		x, h, want, random := New(wide, versioned), NewHasher(), map[Key]Entry{}, rand.New(rand.NewPCG(1, 1))
		for step := range 300_000 {
			k := keyOf(h, wide, random.IntN(100_000))
			got, slot := x.Find(k)
			if e, ok := want[k]; got != e || slot.Found != ok {
				t.Fatalf("step %d: got %v, want %v", step, got, e)
			}
			e := Entry{File: 1 + random.Uint32N(5), Position: random.Uint32()}
			if versioned {
				e.Version = -random.Int64()
			}
			x.Put(slot, k, e)
			if want[k] = e; step%100_000 == 50_000 {
				x.Sweep(func(e Entry) bool { return e.File > 2 })
				for k, e := range want {
					if e.File <= 2 {
						delete(want, k)
					}
				}
				x.Reserve(2 * len(want))
			}
		}
		if x.Len() != len(want) {
			t.Fatalf("it has %d keys, want %d", x.Len(), len(want))
		}
	}
}

func TestKeysThatAllLandAtTheEnd(t *testing.T) {
	x := New(false, false)
	for pass := range 2 {
		for n := range uint64(1000) {
			k := Key{Hi: ^n}
			x.Warm([]Key{k})
			if _, slot := x.Find(k); slot.Found != (pass == 1) {
				t.Fatalf("pass %d, key %d", pass, n)
			} else if pass == 0 {
				x.Put(slot, k, Entry{File: 1})
			}
		}
	}
}

func TestBytesPerKeyStayLevel(t *testing.T) {
	for wide, most := range map[bool]int{false: 32, true: 44} {
		x, h := New(wide, true), NewHasher()
		for n := 1; n <= 3_000_000; n++ {
			k := keyOf(h, wide, 2*n)
			_, slot := x.Find(k)
			if x.Put(slot, k, Entry{File: 1}); n >= 1_500_000 && n%100_000 == 0 && x.Size() > most*n {
				t.Fatalf("%d keys take %.1f bytes each", n, float64(x.Size())/float64(n))
			}
		}
	}
}
