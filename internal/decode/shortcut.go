package decode

import (
	"encoding/binary"
	"math/bits"

	"github.com/go-faster/jx"

	"github.com/nilas-io/nilas/internal/types"
)

// Most records have only scalars and objects, have no escapes, and name their
// fields in the same order as the last one did. For those, finding the values
// takes one comparison a field, which is a third of the time that a general parser
// needs. The shortcut only finds: it appends nothing until the whole record has
// matched, and leaves any other record, valid or not, to the parser.

// A token is a string's content, the text of another scalar, or the start or the end of an object.
type token struct {
	column   *column
	from, to int32
	kind     jx.Type // Object for a start, and Invalid for an end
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
	if d.tokens = d.tokens[:0]; len(text) == 0 || text[0] != '{' {
		return false
	}
	end := d.tokenizeObject(text, 1, d.root)
	rest := string(text[end:])
	return end > 0 && (rest == "\n" || rest == "" || rest == "\r\n")
}

// tokenizeObject starts after an object's opening brace, and returns where the object ends, or 0.
func (d *Decoder) tokenizeObject(text []byte, at int, object *column) int {
	for guess := &object.first; ; {
		c := *guess
		if !c.starts(text[at:]) {
			if c = object.labelled(text[at:]); c == nil {
				return 0
			}
			*guess = c
		}
		if guess, at = &c.next, at+len(c.label); at+1 >= len(text) {
			return 0
		}
		if text[at] == ' ' {
			at++
		}
		switch {
		case text[at] == '"':
			end := at + 1 + plainLength(text[at+1:])
			if end == len(text) || text[end] != '"' {
				return 0
			}
			d.tokens, at = append(d.tokens, token{c, int32(at + 1), int32(end), jx.String}), end+1
		case text[at] == '{' && c.field.Kind == types.Struct:
			d.tokens = append(d.tokens, token{column: c, kind: jx.Object})
			if at = d.tokenizeObject(text, at+1, c); at == 0 {
				return 0
			}
		default:
			length, kind := bareLength(text[at:])
			if kind == jx.Invalid {
				return 0
			}
			d.tokens, at = append(d.tokens, token{c, int32(at), int32(at + length), kind}), at+length
		}
		switch {
		case at < len(text) && text[at] == '}':
			d.tokens = append(d.tokens, token{column: object})
			return at + 1
		case at+1 >= len(text) || text[at] != ',':
			return 0
		case text[at+1] == ' ':
			at++
		}
		at++
	}
}

// labelled returns the child whose label starts the text, or nil.
func (c *column) labelled(text []byte) *column {
	if len(text) == 0 {
		return nil
	}
	name := text[1 : 1+plainLength(text[1:])]
	if len(name) == 0 {
		return nil
	}
	// A small table by the name's ends is quicker than the map, which is asked when that is wrong.
	recent := &c.recent[(int(name[0])*7+int(name[len(name)-1])+len(name)*13)%len(c.recent)]
	if !(*recent).starts(text) {
		if *recent = c.byName[string(name)]; !(*recent).starts(text) {
			return nil
		}
	}
	return *recent
}

func (c *column) starts(text []byte) bool {
	return c != nil && c.label != "" && len(text) >= len(c.label) && string(text[:len(c.label)]) == c.label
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
	for i := range d.tokens {
		t := &d.tokens[i]
		c := t.column
		if t.kind == jx.Invalid {
			c.vector.EndNested()
			continue
		}
		if c.vector.Len() != c.parent.vector.Len() || c.reserved {
			if err := c.parent.catchUp(c); err != nil {
				return err
			}
		}
		if t.kind != jx.Object {
			if err := c.scalar(t.kind, text[t.from:t.to]); err != nil {
				return err
			}
		}
	}
	return nil
}
