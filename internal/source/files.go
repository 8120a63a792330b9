package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/nilas-io/nilas/snapshot"
)

const chunkBytes = 512 << 10

// Files is a Source of the lines of files, one file after another.
type Files struct {
	// Resume, if set, says how much of a file is in the table already, and makes
	// chunks carry their position.
	Resume func(name, fingerprint string) snapshot.FilePosition

	names []string
	stdin io.Reader

	name     string
	in       io.Reader // nil between files
	file     *os.File
	regular  bool
	ended    bool
	unread   []byte // read from in, and in no chunk yet
	offset   int64  // of unread
	line     int64
	position snapshot.FilePosition

	spool     *os.File
	spoolSize int64
}

// An origin is where a chunk's text can be read again.
type origin struct {
	path   string // empty for the spool
	offset int64
	length int
}

// OpenFiles checks that each file is there. The name "-" stands for stdin.
func OpenFiles(names []string, stdin io.Reader) (*Files, error) {
	for _, name := range names {
		if info, err := os.Stat(name); name != "-" && err != nil {
			return nil, err
		} else if name != "-" && info.IsDir() {
			return nil, fmt.Errorf("%s is a folder; name the files in it", name)
		}
	}
	return &Files{names: names, stdin: stdin}, nil
}

func (f *Files) open() (err error) {
	f.name, f.names = f.names[0], f.names[1:]
	f.regular, f.ended, f.offset, f.line, f.position = false, false, 0, 0, snapshot.FilePosition{}
	if f.name == "-" {
		f.name, f.in = "standard input", newPipe(f.stdin)
		return nil
	}
	if f.file, err = os.Open(f.name); err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if f.in, f.regular = f.file, info.Mode().IsRegular(); !f.regular {
		f.in = newPipe(f.file)
	} else if f.Resume != nil {
		hash := xxh3.New()
		size, err := io.Copy(hash, io.NewSectionReader(f.file, 0, info.Size()))
		if err != nil {
			return err
		}
		f.in = io.LimitReader(f.file, size) // should it be growing
		f.position = f.Resume(f.name, fmt.Sprintf("%x", hash.Sum128().Bytes()))
		f.ended = f.position.Finished
	}
	return nil
}

func (f *Files) closeFile() {
	if p, ok := f.in.(*pipe); ok {
		close(p.closed)
	}
	if f.file != nil {
		_ = f.file.Close()
	}
	f.in, f.file = nil, nil
}

// Next implements Source.
func (f *Files) Next(_ context.Context, limit int) (*Chunk, error) {
	if f.in == nil {
		if len(f.names) == 0 {
			return nil, io.EOF
		}
		if err := f.open(); err != nil {
			return nil, err
		}
	}
	c := newChunk(f.name)
	if err := f.fill(c); err != nil {
		return nil, err
	}
	c.line = f.line
	used, lines := c.split(limit, f.ended)
	f.unread, c.text, c.Bytes = append(f.unread[:0], c.text[used:]...), c.text[:used], cap(c.text)
	if f.regular {
		c.origin = origin{f.name, f.offset, used}
	}
	f.offset, f.line = f.offset+int64(used), f.line+lines
	finished := f.ended && len(f.unread) == 0
	if p := f.position; p.Fingerprint != "" && !p.Finished {
		if c.line < p.Lines { // the table has these lines already
			c.Records = slices.DeleteFunc(c.Records, func(r Record) bool { return r.Offset <= p.Lines })
			c.origin, c.partial = origin{}, true
		}
		p.Lines, p.Finished = max(p.Lines, f.line), finished
		c.Reached.Files = map[string]snapshot.FilePosition{p.Fingerprint: p}
	}
	if finished {
		f.closeFile()
	}
	return c, nil
}

// fill reads into c until it has a chunk's worth with a whole line, or the input
// ends or pauses.
func (f *Files) fill(c *Chunk) error {
	c.text = append(slices.Grow(c.text, chunkBytes), f.unread...)
	for searched := 0; !f.ended; {
		if len(c.text) >= chunkBytes {
			if bytes.IndexByte(c.text[searched:], '\n') >= 0 {
				break
			}
			if searched = len(c.text); searched > MaxRecordBytes {
				return fmt.Errorf("%s line %d: it is longer than %d MiB; each record goes on a line of its own", f.name, f.line+1, MaxRecordBytes>>20)
			}
			c.text = slices.Grow(c.text, chunkBytes)
		}
		n, err := f.in.Read(c.text[len(c.text) : searched+chunkBytes])
		c.text, f.ended = c.text[:len(c.text)+n], errors.Is(err, io.EOF)
		if errors.Is(err, errPaused) {
			break
		} else if err != nil && !f.ended {
			return fmt.Errorf("reading %s: %w", f.name, err)
		}
	}
	return nil
}

// split makes records of up to limit lines of c.text that are not blank, and
// returns how many bytes and lines it took. ended says that the text is the
// input's last, so that it needs no final newline.
func (c *Chunk) split(limit int, ended bool) (used int, lines int64) {
	for used < len(c.text) && len(c.Records) < limit {
		rest := c.text[used:]
		length := bytes.IndexByte(rest, '\n') + 1
		if length == 0 && !ended {
			break
		}
		line := rest[:cmp.Or(length, len(rest))]
		used, lines = used+len(line), lines+1
		if line[0] != '{' { // files that were joined have a byte-order mark on later lines too
			line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		}
		if len(line) > 0 {
			c.Records = append(c.Records, Record{Value: line, Offset: c.line + lines, Partition: -1})
		}
	}
	return used, lines
}

// Hold implements Source. Text that came through a pipe goes to a temporary file.
func (f *Files) Hold(c *Chunk, held int) (more bool, err error) {
	if c.origin.length == 0 {
		if held < holdBytes || c.partial {
			return true, nil
		}
		if f.spool == nil {
			if f.spool, err = os.CreateTemp("", "nilas-input-"); err != nil {
				return false, err
			}
			_ = os.Remove(f.spool.Name()) // so that it goes with the process
		}
		if _, err := f.spool.WriteAt(c.text, f.spoolSize); err != nil {
			return false, fmt.Errorf("keeping the input until its types are known: %w", err)
		}
		c.origin, f.spoolSize = origin{offset: f.spoolSize, length: len(c.text)}, f.spoolSize+int64(len(c.text))
	}
	spare := &Chunk{Records: c.Records, text: c.text}
	spare.Release()
	c.Records, c.text, c.Bytes = nil, nil, 0
	return true, nil
}

// Restore implements Source.
func (f *Files) Restore(c *Chunk) (err error) {
	if c.text != nil {
		return nil
	}
	from := f.spool
	if c.origin.path != "" {
		if from, err = os.Open(c.origin.path); err != nil {
			return err
		}
		defer func() { _ = from.Close() }()
	}
	spare := newChunk("")
	c.Records, c.text = spare.Records, slices.Grow(spare.text, c.origin.length)[:c.origin.length]
	if _, err := from.ReadAt(c.text, c.origin.offset); err != nil {
		return fmt.Errorf("reading %s again: %w", c.Name, err)
	}
	c.split(ChunkRecords, true)
	return nil
}

// Close implements Source.
func (f *Files) Close() {
	if f.closeFile(); f.spool != nil {
		_ = f.spool.Close()
	}
}
