package types

import (
	"math"

	"github.com/go-faster/jx"
)

// WriteJSON writes entry i as JSON: a decimal as an exact number, a time as
// ISO 8601, binary as base64, and NaN and the infinities as strings.
func (v *Vector) WriteJSON(w *jx.Writer, i int) {
	f := v.Field
	switch {
	case v.Valid[i] == 0:
		w.Null()
	case f.Kind == Struct:
		w.ObjStart()
		for n, c := range v.Children {
			if n > 0 {
				w.Comma()
			}
			w.FieldStart(c.Field.Name)
			c.WriteJSON(w, i)
		}
		w.ObjEnd()
	case f.Nested():
		v.writeElements(w, int(v.Offsets[i]), int(v.Offsets[i+1]))
	case f.Kind == String:
		w.ByteStr(v.Bytes(i))
	case kinds[f.Kind].bare && (!f.Floating() || math.Abs(WordFloat(v.Words[i])) <= math.MaxFloat64):
		w.Buf = f.AppendText(w.Buf, v.At(i))
	default:
		w.Buf = append(f.AppendText(append(w.Buf, '"'), v.At(i)), '"')
	}
}

func (v *Vector) writeElements(w *jx.Writer, from, to int) {
	brackets := "[]"
	if v.Field.Kind == Map {
		brackets = "{}"
	}
	w.Buf = append(w.Buf, brackets[0])
	for e := from; e < to; e++ {
		if e > from {
			w.Comma()
		}
		if v.Field.Kind == Map {
			w.FieldStart(string(v.Children[0].AppendText(nil, e)))
		}
		v.Children[len(v.Children)-1].WriteJSON(w, e)
	}
	w.Buf = append(w.Buf, brackets[1])
}

// AppendText appends entry i as plain text: nothing for a null, and JSON for a
// struct, list or map.
func (v *Vector) AppendText(dst []byte, i int) []byte {
	switch {
	case v.Valid[i] == 0:
		return dst
	case v.Field.Nested():
		w := jx.Writer{Buf: dst}
		v.WriteJSON(&w, i)
		return w.Buf
	}
	return v.Field.AppendText(dst, v.At(i))
}
