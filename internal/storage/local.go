package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Local is the Store of the machine's own file system.
type Local struct {
	// Synced, if set, is told of each file or folder in place of syncing it, so that
	// a test can take away what a power cut would.
	Synced func(path string)
}

// LocalPath returns the path of a file: location. As in Iceberg's other
// libraries, nothing in it is unescaped.
func LocalPath(location string) (string, error) {
	path := strings.TrimPrefix(strings.TrimPrefix(location, "file:"), "//")
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%s: nilas reads only local folders and S3", location)
	}
	return path, nil
}

func localError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return Unavailable(err)
	}
	return err
}

// Get implements Store.
func (Local) Get(_ context.Context, location string) ([]byte, error) {
	path, err := LocalPath(location)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Open implements Store.
func (Local) Open(_ context.Context, location string) (Reader, error) {
	path, err := LocalPath(location)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	return localReader{f}, err
}

type localReader struct{ file *os.File }

func (r localReader) ReadAt(_ context.Context, p []byte, offset int64) error {
	_, err := r.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the file ends before byte %d", offset+int64(len(p)))
	}
	return err
}

func (r localReader) Close() { _ = r.file.Close() }

// Create implements Store. The file is written in place: its name is new, and
// nothing refers to it until it has been closed.
func (l Local) Create(_ context.Context, location string) (Writer, error) {
	path, err := LocalPath(location)
	if err != nil {
		return nil, err
	}
	if err := l.MakeFolder(filepath.Dir(path)); err != nil {
		return nil, localError(err)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return &localWriter{Local: l, file: f}, localError(err)
}

// MakeFolder creates a folder and its parents durably.
func (l Local) MakeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.MakeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return l.syncFolder(filepath.Dir(path))
}

func (l Local) sync(f *os.File) error {
	if l.Synced == nil {
		return f.Sync()
	}
	l.Synced(f.Name())
	return nil
}

func (l Local) syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(l.sync(folder), folder.Close())
}

type localWriter struct {
	Local
	file   *os.File
	err    error
	closed bool
}

func (w *localWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, err = w.file.Write(p)
		w.err = localError(err)
	}
	return n, w.err
}

func (w *localWriter) Close() error {
	if w.closed {
		return w.err
	}
	w.closed = true
	if w.err == nil {
		w.err = localError(errors.Join(w.sync(w.file), w.syncFolder(filepath.Dir(w.file.Name()))))
	}
	if w.err = errors.Join(w.err, w.file.Close()); w.err != nil {
		_ = os.Remove(w.file.Name()) // clean-up takes it otherwise
	}
	return w.err
}

var errAborted = errors.New("the file was given up")

func (w *localWriter) Abort() {
	if !w.closed {
		w.err = errAborted
		_ = w.Close()
	}
}

// Remove implements Store.
func (Local) Remove(_ context.Context, location string) error {
	path, err := LocalPath(location)
	if err == nil {
		err = os.Remove(path)
	}
	return unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// List implements Store. It follows no link below the folder.
func (Local) List(_ context.Context, folder string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		root, err := LocalPath(folder)
		if err == nil {
			err = fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
				if err != nil || !d.Type().IsRegular() {
					return unlessGone(err)
				}
				info, err := d.Info()
				if err == nil && !yield(Entry{folder + "/" + path, info.Size(), info.ModTime()}, nil) {
					return fs.SkipAll
				}
				return unlessGone(err)
			})
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}
