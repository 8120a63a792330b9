package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/mor"
)

// A progress is a bar on standard error. A nil one shows nothing.
type progress struct {
	out    io.Writer
	starts map[*mor.File]int64 // how many stored rows come before each file
	total  int64

	done, printed int64
	next          time.Time
	shown         bool
}

// newProgress returns a bar if there is a terminal that the rows themselves are not going to.
func (a *app) newProgress(tasks []scan.Task) *progress {
	if !isTerminal(a.stderr) || isTerminal(a.stdout) || isPipe(a.stdout) {
		return nil
	}
	p := &progress{out: a.stderr, starts: map[*mor.File]int64{}, next: time.Now().Add(300 * time.Millisecond)}
	for _, t := range tasks {
		p.starts[t.File], p.total = p.total, p.total+t.File.Rows
	}
	return p
}

// isPipe reports whether another program is reading, which may be using the terminal itself.
func isPipe(w io.Writer) bool {
	if f, ok := w.(*os.File); ok {
		info, err := f.Stat()
		return err == nil && info.Mode()&os.ModeNamedPipe != 0
	}
	return false
}

func (p *progress) advance(b *scan.Batch) {
	if p == nil {
		return
	}
	p.done, p.printed = p.starts[b.File]+int64(b.Positions[len(b.Positions)-1])+1, p.printed+int64(len(b.Positions))
	if time.Now().Before(p.next) {
		return
	}
	const width = 30
	filled := int(width * p.done / p.total)
	p.next, p.shown = time.Now().Add(100*time.Millisecond), true
	_, _ = fmt.Fprintf(p.out, "\r[%s%s] %3d%%  %s", strings.Repeat("#", filled), strings.Repeat(" ", width-filled), 100*p.done/p.total, plural(p.printed, "row"))
}

func (p *progress) finish() {
	if p != nil && p.shown {
		_, _ = fmt.Fprint(p.out, "\r\x1b[K")
	}
}
