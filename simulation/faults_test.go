package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/snapshot"
)

// A fate is what becomes of one call.
type fate int

const (
	works fate = iota
	fails
	stallsBefore
	stallsAfter
	losesReply
	appliesLate // after its caller has been told that it failed
	conflicts   // it works, and the client's own retry reports a conflict
	crashesBefore
	crashesAfter
	fates
)

var fateNames = [fates]string{"works", "fails", "stalls before", "stalls after", "loses its reply", "applies late", "conflicts with itself", "crashes before", "crashes after"}

var (
	errInjected = storage.Unavailable(errors.New("an injected fault"))
	errCrashed  = errors.New("the process has crashed")
)

// roll returns a number that follows from the seed, the time and some words.
func (w *world) roll(words ...string) uint64 {
	return xxh3.HashStringSeed(strings.Join(words, " "), w.seed<<32^uint64(time.Since(w.began)))
}

// call makes one request of storage or the catalog, as the calling process's fate has it.
func (w *world) call(ctx context.Context, verb, location string, do func(context.Context) error) error {
	p, _ := ctx.Value(processKey{}).(*process)
	if p == nil { // the judge
		return do(ctx)
	}
	kind := path.Base(path.Dir(location)) + path.Ext(location)
	dice := w.roll(p.name, verb, kind)
	f, pause := w.faulty(verb, dice), time.Duration(dice>>20%uint64(grace*5/2))>>(dice>>16%4*2)
	if f != works {
		w.note("%s: %s of %s %s", p.name, verb, kind, fateNames[f])
		w.count(fateNames[f])
	}
	// Reads take no time, so that how many there are does not change the history.
	if verb != "read" && verb != "create" {
		p.sleep(time.Duration(dice >> 24 % uint64(200*time.Millisecond)))
	}
	switch f {
	case stallsBefore:
		p.sleep(pause)
	case crashesBefore:
		p.crash(errCrashed)
	}
	switch {
	case p.ctx.Err() != nil:
		return errCrashed
	case f == fails:
		return errInjected
	case f == appliesLate:
		w.background.Go(func() {
			if time.Sleep(pause / 8); p.boot == w.boots.Load() {
				_ = do(context.WithoutCancel(ctx))
			}
		})
		return errInjected
	}
	err := do(context.WithoutCancel(ctx))
	switch {
	case f == stallsAfter:
		p.sleep(pause)
	case f == crashesAfter:
		p.crash(errCrashed)
	case f == conflicts && verb == "swap":
		return fmt.Errorf("an injected retry: %w", table.ErrCommitFailed)
	case f == losesReply || f == conflicts:
		return errInjected
	}
	if p.ctx.Err() != nil {
		return errCrashed
	}
	return err
}

// fetch is call for a request with a result, which a late one does not deliver.
func fetch[T any](ctx context.Context, w *world, verb, location string, do func(context.Context) (T, error)) (result T, err error) {
	delivered := make(chan T, 1)
	if err := w.call(ctx, verb, location, func(ctx context.Context) error {
		result, err := do(ctx)
		delivered <- result
		return err
	}); err != nil {
		return result, err
	}
	return <-delivered, nil
}

func (w *world) interceptor() *snapshot.Interceptor {
	return &snapshot.Interceptor{
		Store: func(storage.Store) storage.Store { return faultyStore{storage.Local{Synced: w.disk.synced}, w} },
		Load: func(ctx context.Context) error {
			return w.call(ctx, "load", "catalog/", func(context.Context) error { return nil })
		},
		Swap: func(ctx context.Context, swap func(context.Context) error) error {
			return w.call(ctx, "swap", "catalog/", func(ctx context.Context) error { return w.judge.swap(ctx, swap) })
		},
	}
}

type faultyStore struct {
	storage.Local
	*world
}

func (s faultyStore) Get(ctx context.Context, location string) ([]byte, error) {
	return fetch(ctx, s.world, "read", location, func(ctx context.Context) ([]byte, error) { return s.Local.Get(ctx, location) })
}

// Open is as S3's: each read finds the file anew.
func (s faultyStore) Open(_ context.Context, location string) (storage.Reader, error) {
	return faultyReader{s, location}, nil
}

type faultyReader struct {
	store    faultyStore
	location string
}

func (r faultyReader) ReadAt(ctx context.Context, p []byte, offset int64) error {
	all, err := r.store.Get(ctx, r.location)
	if err == nil && copy(p, all[min(offset, int64(len(all))):]) < len(p) {
		err = errors.New("the file is too short")
	}
	return err
}

func (faultyReader) Close() {}

func (s faultyStore) Remove(ctx context.Context, location string) error {
	return s.call(ctx, "remove", location, func(ctx context.Context) error {
		s.judge.removing(location)
		return s.Local.Remove(ctx, location)
	})
}

func (s faultyStore) List(ctx context.Context, folder string) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		entries, err := fetch(ctx, s.world, "list", "folder/", func(ctx context.Context) (entries []storage.Entry, _ error) {
			for entry, err := range s.Local.List(ctx, folder) {
				if err != nil {
					return nil, err
				}
				entries = append(entries, entry)
			}
			return entries, nil
		})
		for i := 0; i < len(entries) && yield(entries[i], nil); i++ {
		}
		if err != nil {
			yield(storage.Entry{}, err)
		}
	}
}

func (s faultyStore) Create(ctx context.Context, location string) (storage.Writer, error) {
	if err := s.call(ctx, "create", location, func(context.Context) error { return nil }); err != nil {
		return nil, err
	}
	file, err := s.Local.Create(ctx, location)
	return &faultyWriter{Writer: file, ctx: ctx, store: s, location: location}, err
}

type faultyWriter struct {
	storage.Writer
	ctx      context.Context
	store    faultyStore
	location string
	closed   bool
	err      error
}

// Close leaves a file that fails as it is, unsynced, which is what a crash does.
func (w *faultyWriter) Close() error {
	if !w.closed {
		w.closed = true
		w.err = w.store.call(w.ctx, "write", w.location, func(context.Context) error { return w.Writer.Close() })
		w.store.t.Cleanup(w.Writer.Abort)
	}
	return w.err
}

func (w *faultyWriter) Abort() {
	if !w.closed {
		w.Writer.Abort()
	}
}
