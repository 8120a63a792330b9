// Package storage reads and writes whole immutable files, on a local disk or in
// S3. A file is durable once its Writer has closed without error. Everything
// here but a Writer is safe for concurrent use.
package storage

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"time"
)

// A Store holds files by their location, such as file:///a/b or s3://a/b. A
// missing file is an error that matches fs.ErrNotExist.
type Store interface {
	Get(ctx context.Context, location string) ([]byte, error)
	// Open prepares for reads of ranges. It may not notice a missing file.
	Open(ctx context.Context, location string) (Reader, error)
	Creator
	// Remove succeeds if the file is already gone.
	Remove(ctx context.Context, location string) error
	// List yields the files at any depth below a folder. Each location starts
	// with the folder as the caller spelled it.
	List(ctx context.Context, folder string) iter.Seq2[Entry, error]
}

// A Creator starts new files.
type Creator interface {
	Create(ctx context.Context, location string) (Writer, error)
}

// A Reader reads ranges of one file.
type Reader interface {
	// ReadAt fills p or fails.
	ReadAt(ctx context.Context, p []byte, offset int64) error
	Close()
}

// A Writer writes one new file.
type Writer interface {
	io.Writer
	// Close makes the file durable. Called again, it returns the same result.
	Close() error
	// Abort gives the file up, unless Close has been called.
	Abort()
}

// An Entry is a file in a listing.
type Entry struct {
	Location string
	Size     int64
	Modified time.Time
}

// ErrUnavailable marks a failure that time may mend, such as an outage or a
// full disk.
var ErrUnavailable = errors.New("unavailable")

// Unavailable returns err, marked as ErrUnavailable.
func Unavailable(err error) error { return unavailable{err} }

type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, ErrUnavailable} }

// Put writes a whole file.
func Put(ctx context.Context, store Creator, location string, data []byte) error {
	w, err := store.Create(ctx, location)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// IsS3 reports whether a location is in S3, where each request is slow enough
// to be worth saving.
func IsS3(location string) bool {
	scheme, _, _ := strings.Cut(location, "://")
	return len(scheme) < len(location) && (scheme == "s3" || scheme == "s3a" || scheme == "s3n")
}

// A Router is a Store that asks for the right one at each call, which lets it
// follow the location's scheme and credentials that change.
type Router func(ctx context.Context, location string) (Store, error)

// Get implements Store.
func (r Router) Get(ctx context.Context, location string) ([]byte, error) {
	s, err := r(ctx, location)
	if err != nil {
		return nil, err
	}
	return s.Get(ctx, location)
}

// Open implements Store.
func (r Router) Open(ctx context.Context, location string) (Reader, error) {
	s, err := r(ctx, location)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, location)
}

// Create implements Store.
func (r Router) Create(ctx context.Context, location string) (Writer, error) {
	s, err := r(ctx, location)
	if err != nil {
		return nil, err
	}
	return s.Create(ctx, location)
}

// Remove implements Store.
func (r Router) Remove(ctx context.Context, location string) error {
	s, err := r(ctx, location)
	if err != nil {
		return err
	}
	return s.Remove(ctx, location)
}

// List implements Store.
func (r Router) List(ctx context.Context, folder string) iter.Seq2[Entry, error] {
	s, err := r(ctx, folder)
	if err != nil {
		return func(yield func(Entry, error) bool) { yield(Entry{}, err) }
	}
	return s.List(ctx, folder)
}
