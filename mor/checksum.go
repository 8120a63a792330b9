package mor

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/parquet-go/parquet-go/format"
)

// Parquet has checksums only for pages, yet a wrong bit in a bound, a bloom filter
// or an index would hide rows. So nilas's footers have two more entries: the
// offset and checksum of each filter and index, and the checksum of the footer
// itself, taken with that entry blank.
const (
	partsKey  = "nilas.checksums"
	footerKey = "nilas.footer-checksum"
	blank     = "00000000"
)

// checksums gathers those of a new file's parts.
type checksums []byte

func (c *checksums) add(offset int64, head, body []byte) {
	*c = binary.LittleEndian.AppendUint32(binary.AppendUvarint(*c, uint64(offset)), crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, body))
}

func (c *checksums) entries() []format.KeyValue {
	return []format.KeyValue{{Key: partsKey, Value: base64.StdEncoding.EncodeToString(*c)}, {Key: footerKey, Value: blank}}
}

// sealFooter fills in an encoded footer's own checksum, and returns it.
func sealFooter(footer []byte) string {
	const valueHeader = 2 // Thrift's bytes for the field and its length
	value := footer[bytes.LastIndex(footer, []byte(footerKey))+len(footerKey)+valueHeader:]
	copy(value, blank)
	sum := fmt.Sprintf("%08x", crc32.ChecksumIEEE(footer))
	copy(value, sum)
	return sum
}

// checkFooter checks the footer if it has a checksum, and notes those of the parts.
func (r *Reader) checkFooter(encoded []byte) error {
	if !strings.HasPrefix(r.footer.CreatedBy, "nilas ") { // PyArrow copies the entries to files that it derives
		return nil
	}
	r.checksums = map[int64]uint32{}
	for _, entry := range r.footer.KeyValueMetadata {
		if entry.Key == footerKey && sealFooter(bytes.Clone(encoded)) != entry.Value {
			return errors.New("damaged: it fails its checksum")
		}
		if entry.Key != partsKey {
			continue
		}
		all, _ := base64.StdEncoding.DecodeString(entry.Value) // the footer's checksum covers it
		for offset, n := binary.Uvarint(all); n > 0 && len(all) >= n+4; offset, n = binary.Uvarint(all) {
			r.checksums[int64(offset)], all = binary.LittleEndian.Uint32(all[n:]), all[n+4:]
		}
	}
	return nil
}

// readPart returns a filter or an index.
func (r *Reader) readPart(ctx context.Context, offset int64, length int) ([]byte, error) {
	b, err := r.read(ctx, nil, offset, length)
	if sum, known := r.checksums[offset]; err == nil && known && crc32.ChecksumIEEE(b) != sum {
		return nil, fmt.Errorf("damaged: the index or filter at byte %d fails its checksum", offset)
	}
	return b, err
}
