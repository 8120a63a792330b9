package source

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func FuzzEachLineIsOneRecord(f *testing.F) {
	f.Add([]byte("\ufeff{\"a\":1}\r\n\n  {}\n \t\nx"), uint8(1))
	f.Fuzz(func(t *testing.T, text []byte, limit uint8) {
		files, err := OpenFiles([]string{"-"}, bytes.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		defer files.Close()
		got := map[int64]string{}
		for {
			chunk, err := files.Next(t.Context(), int(limit)+1)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			for _, r := range chunk.Records {
				got[r.Offset] += string(bytes.TrimSpace(r.Value))
			}
		}
		for i, line := range bytes.Split(text, []byte("\n")) {
			if want := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); got[int64(i+1)] != string(want) {
				t.Fatalf("line %d of %q is %q", i+1, text, got[int64(i+1)])
			}
		}
	})
}
