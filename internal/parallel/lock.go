package parallel

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Lock is a mutex that may be held through a slow request, since waiting for
// it ends with the context. The zero value is ready.
type Lock struct {
	once sync.Once
	held chan struct{}
}

// Acquire takes the lock, unless it returns an error.
func (l *Lock) Acquire(ctx context.Context) error {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	select {
	case l.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release gives the lock up.
func (l *Lock) Release() { <-l.held }

// A Lazy value is loaded by the first who needs it, or after a failure by the
// next. The zero value is ready.
type Lazy[T any] struct {
	loading Lock
	value   atomic.Pointer[T]
}

// Get returns the value, calling load if there is none yet.
func (l *Lazy[T]) Get(ctx context.Context, load func() (T, error)) (value T, err error) {
	if value, ok := l.Peek(); ok {
		return value, nil
	}
	if err := l.loading.Acquire(ctx); err != nil {
		return value, err
	}
	defer l.loading.Release()
	if value, ok := l.Peek(); ok {
		return value, nil
	}
	if value, err = load(); err == nil {
		l.Set(value)
	}
	return value, err
}

// Peek returns the value if it has been loaded.
func (l *Lazy[T]) Peek() (value T, ok bool) {
	if p := l.value.Load(); p != nil {
		return *p, true
	}
	return value, false
}

// Set gives the value.
func (l *Lazy[T]) Set(value T) { l.value.Store(&value) }
