package mor

import "github.com/klauspost/compress/zstd"

// A compressor compresses the pages of one column after another. Huffman coding
// takes a third of zstd's time, and as much again to undo, but does nothing for
// the random low bytes of most numbers. So it is tried on a column's first page,
// and kept only if it pays.
type compressor struct {
	full, quick, chosen *zstd.Encoder
	trial               []byte
}

func newZstd(huffman bool) *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true), // no option is invalid
		zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(huffman), zstd.WithNoEntropyCompression(!huffman), zstd.WithWindowSize(128<<10))
	return e
}

// restart forgets the choice. few says that the pages to come are too few to be worth a trial.
func (c *compressor) restart(few bool) {
	if c.full == nil {
		c.full, c.quick = newZstd(true), newZstd(false)
	}
	if c.chosen = nil; few {
		c.chosen = c.full
	}
}

func (c *compressor) compress(dst, page []byte) []byte {
	if c.chosen != nil {
		return c.chosen.EncodeAll(page, dst[:0])
	}
	dst, c.trial, c.chosen = c.full.EncodeAll(page, dst[:0]), c.quick.EncodeAll(page, c.trial[:0]), c.full
	if len(c.trial) <= len(dst)+len(dst)/10 {
		c.chosen = c.quick
	}
	return dst
}
