package parallel

import "sync"

// A Pool recycles values whose zero value is ready for use.
type Pool[T any] struct{ pool sync.Pool }

// Get returns a used value or a new one.
func (p *Pool[T]) Get() *T {
	if x, ok := p.pool.Get().(*T); ok {
		return x
	}
	return new(T)
}

// Put gives x up.
func (p *Pool[T]) Put(x *T) { p.pool.Put(x) }
