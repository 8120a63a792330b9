package parallel

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// spareLife is how long a Pool keeps a value that nobody needs, at least.
const spareLife = 2 * time.Second

// A Pool recycles values whose zero value is ready for use.
//
// A sync.Pool empties in two collections. Making large buffers again brings on
// the next two, so a busy process would never settle. This one goes by time.
type Pool[T any] struct {
	mu     sync.Mutex
	spares []*T
	// unneeded is how many spares have lain there since the last trim.
	unneeded int
	trimming bool
}

// Get returns a used value or a new one.
func (p *Pool[T]) Get() *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.spares) - 1
	if last < 0 {
		return new(T)
	}
	x := p.spares[last]
	p.spares, p.unneeded = slices.Delete(p.spares, last, last+1), min(p.unneeded, last)
	return x
}

// Put gives x up.
func (p *Pool[T]) Put(x *T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spares = append(p.spares, x); !p.trimming {
		p.trimming = true
		p.trimAfterCollection(time.Time{})
	}
}

// trimAfterCollection needs no goroutine or timer: even an idle process collects every two minutes.
func (p *Pool[T]) trimAfterCollection(trimmed time.Time) {
	runtime.AddCleanup(new(*T), func(trimmed time.Time) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if time.Since(trimmed) >= spareLife {
			p.spares = slices.Delete(p.spares, 0, p.unneeded)
			p.unneeded, trimmed = len(p.spares), time.Now()
		}
		if p.trimming = len(p.spares) > 0; p.trimming {
			p.trimAfterCollection(trimmed)
		}
	}, trimmed)
}
