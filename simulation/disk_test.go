package simulation

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	. "github.com/nilas-io/nilas/internal/testkit"
)

// A disk knows what has been synced in a real folder, and can lose the rest.
type disk struct {
	root string

	mu      sync.Mutex
	named   map[string]bool  // entries that their folder had when it was synced
	durable map[string]int64 // the size at which each file was synced
}

func newDisk(root string) *disk {
	return &disk{root: root, named: map[string]bool{root: true}, durable: map[string]int64{}}
}

func (d *disk) synced(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, err := os.Open(path)
	if err != nil { // a power cut has taken it
		return
	}
	defer func() { _ = f.Close() }()
	if info := Must(f.Stat()); !info.IsDir() {
		d.durable[path] = info.Size()
		return
	}
	for _, name := range Must(f.Readdirnames(0)) {
		d.named[filepath.Join(path, name)] = true
	}
}

func (d *disk) losePower() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !d.named[path] && entry.IsDir():
			Must(0, os.RemoveAll(path))
			return fs.SkipDir
		case !d.named[path]:
			return os.Remove(path)
		case entry.IsDir():
			return nil
		}
		return os.Truncate(path, d.durable[path])
	})
}
