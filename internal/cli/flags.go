package cli

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nilas-io/nilas/internal/memory"
	"github.com/nilas-io/nilas/snapshot"
)

// A duration is a flag that also takes days, such as 7d.
type duration time.Duration

func (*duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := snapshot.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// A size is a flag for an amount of memory.
type size int64

func (*size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*s))
}

func (s *size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	switch {
	case err != nil || bytes >= math.MaxInt64:
		return errors.New("write a size such as 2GiB or 1500MB")
	case bytes < memory.Least:
		return fmt.Errorf("nilas needs at least %s", humanize.Bytes(memory.Least))
	}
	*s = size(bytes)
	return nil
}
