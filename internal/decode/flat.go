package decode

import (
	"encoding/binary"
	"math/bits"

	"github.com/go-faster/jx"
)

// Most records are flat, have no escapes, and name their fields in the same
// order as the last one did. For those, finding the values takes one comparison
// a field, which is a third of the time that a general parser needs. The
// shortcut only finds: it appends nothing until the whole record has matched,
// and leaves any other record, valid or not, to the parser.

// A token is a string's content, or the text of another scalar.
type token struct {
	column   *column
	from, to int32
	kind     jx.Type
}

// labelOf returns how a name is spelled as a key, or "" if that needs escapes.
func labelOf(name string) string {
	if plainLength([]byte(name)) < len(name) {
		return ""
	}
	return `"` + name + `":`
}

// tokenize fills d.tokens, and reports whether the record is of the simple kind.
func (d *Decoder) tokenize(text []byte) bool {
	if len(text) == 0 || text[0] != '{' {
		return false
	}
	d.tokens = d.tokens[:0]
	for at, c := 1, d.root.first; c != nil && len(d.tokens) < len(d.root.children); c = c.next {
		if at += len(c.label); c.label == "" || at+1 >= len(text) || string(text[at-len(c.label):at]) != c.label {
			return false
		}
		if text[at] == ' ' {
			at++
		}
		t := token{column: c, from: int32(at)}
		if text[at] == '"' {
			at += 1 + plainLength(text[at+1:])
			if t.from, t.to, t.kind = t.from+1, int32(at), jx.String; at == len(text) || text[at] != '"' {
				return false
			}
			at++
		} else {
			var length int
			length, t.kind = bareLength(text[at:])
			at += length
			t.to = int32(at)
		}
		if d.tokens = append(d.tokens, t); t.kind == jx.Invalid || at >= len(text) {
			return false
		}
		if text[at] != ',' {
			rest := string(text[at:])
			return rest == "}\n" || rest == "}" || rest == "}\r\n"
		}
		if at++; at < len(text) && text[at] == ' ' {
			at++
		}
	}
	return false
}

// plainLength returns how many bytes come before a quote, a backslash or a control character.
func plainLength(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// Subtracting borrows into a byte's high bit only where the byte is smaller.
		w := binary.LittleEndian.Uint64(text[n:])
		if found := (((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones) | (w - ' '*ones)) &^ w & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] != '"' && text[n] != '\\' && text[n] >= ' ' {
		n++
	}
	return n
}

// bareLength measures null, a boolean, or a number without an exponent.
func bareLength(text []byte) (n int, kind jx.Type) {
	digits := func() (count int) {
		for ; n < len(text) && text[n]-'0' <= 9; n++ {
			count++
		}
		return count
	}
	switch text[0] {
	case 'n':
		return word(text, "null", jx.Null)
	case 't':
		return word(text, "true", jx.Bool)
	case 'f':
		return word(text, "false", jx.Bool)
	case '-':
		n++
	}
	if count := digits(); count == 0 || count > 1 && text[n-count] == '0' {
		return 0, jx.Invalid
	}
	if n < len(text) && text[n] == '.' {
		if n++; digits() == 0 {
			return 0, jx.Invalid
		}
	}
	return n, jx.Number
}

func word(text []byte, spelling string, kind jx.Type) (int, jx.Type) {
	if len(text) < len(spelling) || string(text[:len(spelling)]) != spelling {
		return 0, jx.Invalid
	}
	return len(spelling), kind
}

// appendTokens appends the record that tokenize has matched.
func (d *Decoder) appendTokens(text []byte) error {
	row := d.root.vector.Len()
	for i := range d.tokens {
		t := &d.tokens[i]
		if c := t.column; c.vector.Len() != row || c.reserved {
			if err := d.root.catchUp(c); err != nil {
				return err
			}
		}
		if err := t.column.scalar(t.kind, text[t.from:t.to]); err != nil {
			return err
		}
	}
	d.root.vector.EndNested()
	return nil
}
