package storage

import (
	"bytes"
	"context"
	"sync"

	"github.com/nilas-io/nilas/internal/parallel"
)

// A Stage holds new files in memory, so that files which name one another can
// still all be uploaded at once. The zero value is ready.
type Stage struct {
	mu    sync.Mutex
	files []*stagedFile
}

type stagedFile struct {
	*bytes.Buffer
	stage    *Stage
	location string
	closed   bool
}

var stageBuffers parallel.Pool[bytes.Buffer]

// Create implements Creator.
func (s *Stage) Create(_ context.Context, location string) (Writer, error) {
	f := &stagedFile{Buffer: stageBuffers.Get(), stage: s, location: location}
	f.Reset()
	return f, nil
}

func (f *stagedFile) Close() error {
	f.stage.mu.Lock()
	defer f.stage.mu.Unlock()
	if !f.closed {
		f.closed, f.stage.files = true, append(f.stage.files, f)
	}
	return nil
}

func (f *stagedFile) Abort() {}

// Upload writes the closed files to a store, and empties the stage.
func (s *Stage) Upload(ctx context.Context, store Creator) error {
	files := s.files
	s.files = nil
	return parallel.Do(ctx, parallel.Requests, len(files), func(ctx context.Context, i int) error {
		defer stageBuffers.Put(files[i].Buffer)
		return Put(ctx, store, files[i].location, files[i].Bytes())
	})
}
