package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
)

// Avro's deflated blocks have no checksum, and a file that is cut between two is
// still valid. Each block ends with a marker of the writer's choosing, so ours is
// a prefix, the file's checksum, and four random bytes. Whoever rewrites the file
// chooses another, and it is then not checked.
const (
	markerLength = 16
	markerPrefix = "nilas\x00\xff\x01"
)

// sealAvro returns a file with its markers replaced by ours.
func sealAvro(file []byte) []byte {
	old := file[len(file)-markerLength:]
	marker := append([]byte(markerPrefix+"\x00\x00\x00\x00"), old[len(markerPrefix)+4:]...)
	binary.BigEndian.PutUint32(marker[len(markerPrefix):], crc32.ChecksumIEEE(bytes.ReplaceAll(file, old, marker)))
	return bytes.ReplaceAll(file, old, marker)
}

// readAvro returns a manifest or a list of them.
func (v *View) readAvro(ctx context.Context, location string) ([]byte, error) {
	file, err := v.Source.Store.Get(ctx, location)
	if len(file) >= markerLength && bytes.HasPrefix(file[len(file)-markerLength:], []byte(markerPrefix)) && !bytes.Equal(sealAvro(file), file) {
		return nil, damaged(location, "it fails its checksum")
	}
	return file, err
}
