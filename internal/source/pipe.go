package source

import (
	"errors"
	"io"
	"time"
)

var errPaused = errors.New("the input has paused")

// A pipe reads on a goroutine of its own, so that a silent input holds up
// neither a commit nor the end of the run.
type pipe struct {
	blocks, spares chan []byte
	closed         chan struct{}
	err            error // set before blocks is closed

	block, unread []byte
	deadline      time.Time
}

func newPipe(in io.Reader) *pipe {
	const blocks, blockBytes = 8, 64 << 10
	p := &pipe{blocks: make(chan []byte, blocks), spares: make(chan []byte, blocks), closed: make(chan struct{})}
	for range blocks {
		p.spares <- make([]byte, blockBytes)
	}
	go func() {
		defer close(p.blocks)
		for p.err == nil {
			select {
			case block := <-p.spares:
				var n int
				n, p.err = in.Read(block[:blockBytes])
				p.blocks <- block[:n]
			case <-p.closed:
				return
			}
		}
	}()
	return p
}

// Read returns errPaused once in each while that it spends waiting.
func (p *pipe) Read(into []byte) (int, error) {
	if len(p.unread) == 0 {
		if p.block != nil {
			p.spares <- p.block
		}
		var open bool
		select {
		case p.block, open = <-p.blocks:
			if !open {
				return 0, p.err
			}
		case <-time.After(time.Until(p.deadline)):
			p.block, p.deadline = nil, time.Now().Add(patience)
			return 0, errPaused
		}
		p.unread = p.block
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
