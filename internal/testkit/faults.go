package testkit

import (
	"context"
	"sync"
	"time"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/snapshot"
)

// OnFirstSwap returns an interceptor that hands the first swap to a function.
func OnFirstSwap(instead func(swap func() error) error) snapshot.Interceptor {
	var once sync.Once
	return snapshot.Interceptor{Swap: func(ctx context.Context, swap func(context.Context) error) (err error) {
		first := false
		if once.Do(func() { first = true }); first {
			return instead(func() error { return swap(context.WithoutCancel(ctx)) })
		}
		return swap(ctx)
	}}
}

// BeforeFirstSwap returns an interceptor that lets something happen between a
// commit's rebase and its swap.
func BeforeFirstSwap(meanwhile func()) snapshot.Interceptor {
	return OnFirstSwap(func(swap func() error) error {
		meanwhile()
		return swap()
	})
}

// OnStorage returns an interceptor that calls a function before each request to
// storage, and fails the request if it does. The verb is get, read, close or remove.
func OnStorage(before func(verb, location string) error) snapshot.Interceptor {
	return snapshot.Interceptor{Store: func(s storage.Store) storage.Store { return hookedStore{s, before} }}
}

// Slow returns an interceptor that delays each request to storage.
func Slow(delay time.Duration) snapshot.Interceptor {
	return OnStorage(func(string, string) error {
		time.Sleep(delay)
		return nil
	})
}

type hookedStore struct {
	storage.Store
	before func(verb, location string) error
}

func (s hookedStore) Get(ctx context.Context, location string) ([]byte, error) {
	if err := s.before("get", location); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, location)
}

func (s hookedStore) Remove(ctx context.Context, location string) error {
	if err := s.before("remove", location); err != nil {
		return err
	}
	return s.Store.Remove(ctx, location)
}

func (s hookedStore) Open(ctx context.Context, location string) (storage.Reader, error) {
	r, err := s.Store.Open(ctx, location)
	return hookedReader{r, func() error { return s.before("read", location) }}, err
}

func (s hookedStore) Create(ctx context.Context, location string) (storage.Writer, error) {
	w, err := s.Store.Create(ctx, location)
	return hookedWriter{w, func() error { return s.before("close", location) }}, err
}

type hookedReader struct {
	storage.Reader
	before func() error
}

func (r hookedReader) ReadAt(ctx context.Context, p []byte, offset int64) error {
	if err := r.before(); err != nil {
		return err
	}
	return r.Reader.ReadAt(ctx, p, offset)
}

type hookedWriter struct {
	storage.Writer
	before func() error
}

func (w hookedWriter) Close() error {
	if err := w.before(); err != nil {
		w.Abort()
		return err
	}
	return w.Writer.Close()
}
