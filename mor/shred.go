package mor

import (
	"slices"

	"github.com/nilas-io/nilas/internal/types"
)

// levels are Parquet's definition and repetition levels, one for each slot of
// a leaf column. Either is nil while its greatest level is 0.
type levels struct {
	def, rep       []byte
	maxDef, maxRep byte
	// A slot has an entry in the vector at hand if its definition level is at
	// least this: slots for null and empty lists have none.
	entryDef byte
}

// shred calls leaf for each primitive in v, with the levels that place its entries.
func shred(v *types.Vector, l levels, path []string, leaf func(v *types.Vector, l levels, path []string)) {
	path = append(slices.Clip(path), v.Field.Name)
	if !v.Field.Required {
		l = l.optional(v)
	}
	if !v.Field.Nested() {
		leaf(v, l, path)
		return
	}
	if v.Field.Kind != types.Struct {
		l, path = l.repeated(v), append(path, repeatedName(v.Field))
	}
	for i, c := range v.Children {
		if stored(v.Field, i) {
			shred(c, l, path, leaf)
		}
	}
}

func (l levels) optional(v *types.Vector) levels {
	if l.maxDef++; l.maxDef == 1 {
		l.def = v.Valid
		return l
	}
	l.def = slices.Clone(l.def)
	if l.maxRep == 0 { // each slot has an entry
		for slot, valid := range v.Valid {
			l.def[slot] += valid
		}
		return l
	}
	entry := 0
	for slot, def := range l.def {
		if def >= l.entryDef {
			l.def[slot] += v.Valid[entry]
			entry++
		}
	}
	return l
}

func (l levels) repeated(v *types.Vector) levels {
	if l.maxDef == 0 {
		l.def = make([]byte, v.Len())
	}
	slots := len(l.def) + v.Children[0].Len()
	out := levels{make([]byte, 0, slots), make([]byte, 0, slots), l.maxDef + 1, l.maxRep + 1, l.maxDef + 1}
	entry := 0
	for slot, def := range l.def {
		elements, rep := 0, byte(0)
		if def >= l.entryDef {
			elements = int(v.Offsets[entry+1] - v.Offsets[entry])
			entry++
		}
		if l.maxRep > 0 {
			rep = l.rep[slot]
		}
		if elements > 0 {
			def++
		}
		out.def, out.rep = append(out.def, def), append(out.rep, rep)
		for range elements - 1 {
			out.def, out.rep = append(out.def, def), append(out.rep, out.maxRep)
		}
	}
	return out
}

// assemble is the reverse of shred for one struct, list or map: it appends to v
// the entries that the levels of any leaf below it describe. at has the levels
// of the group itself, and elements those of a list's or map's repeated part.
func assemble(v *types.Vector, leaf *levels, at levels, elements *node) {
	if leaf.maxRep == 0 {
		for _, def := range leaf.def {
			v.Valid = append(v.Valid, flag(def >= at.maxDef))
		}
		return
	}
	for slot, def := range leaf.def {
		rep := leaf.rep[slot]
		if rep <= at.maxRep && def >= at.entryDef {
			if v.Valid = append(v.Valid, flag(def >= at.maxDef)); elements != nil {
				v.Offsets = append(v.Offsets, v.Offsets[len(v.Offsets)-1])
			}
		}
		if elements != nil && rep <= elements.rep && def >= elements.def {
			v.Offsets[len(v.Offsets)-1]++
		}
	}
}

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}
