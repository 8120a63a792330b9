package decode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/nilas-io/nilas/internal/types"
)

// A column is a vector that JSON values are appended to. A struct's children
// lag behind it until they get a value, so a missing field costs nothing.
type column struct {
	field    *types.Field
	vector   *types.Vector
	path     string
	label    string
	depth    int
	parent   *column
	children []*column
	byName   map[string]*column
	// first and next predict an object's fields from the last one's.
	first, next *column
	recent      [32]*column
	reserved    bool
	// numeric says that a JSON number may go in the column.
	numeric bool
}

func newColumn(v *types.Vector, path string, depth int) *column {
	k := v.Field.Kind
	c := &column{field: v.Field, vector: v, path: path, label: labelOf(v.Field.Name), depth: depth, numeric: k >= types.Int && k <= types.Decimal}
	if k == types.Struct {
		c.byName = map[string]*column{}
	}
	for _, child := range v.Children {
		c.children = append(c.children, newColumn(child, join(path, child.Field.Name), depth+1))
		if c.children[len(c.children)-1].parent = c; k == types.Struct {
			c.byName[child.Field.Name] = c.children[len(c.children)-1]
		}
	}
	return c
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func (c *column) fault(err error) error { return &types.RowError{Field: c.path, Err: err} }

func (c *column) appendNulls(n int) {
	if c.field.Kind == types.Struct {
		c.vector.Valid = types.Repeat(c.vector.Valid, 0, n)
	} else {
		c.vector.AppendNulls(n)
	}
}

// pad brings a struct's child up to it.
func (c *column) pad(child *column) {
	if missing := c.vector.Valid[child.vector.Len():]; child.field.WriteDefault != nil {
		child.vector.AppendWhere(child.field.WriteDefault, missing)
	} else {
		child.appendNulls(len(missing))
	}
}

// catchUp readies a child for the value of the object in hand.
func (c *column) catchUp(child *column) error {
	switch {
	case child.reserved:
		return child.fault(errors.New("nilas keeps a lineage column of that name; rename the field, or use --no-lineage"))
	case child.vector.Len() > c.vector.Len():
		return child.fault(errors.New("it appears twice"))
	}
	c.pad(child)
	return nil
}

func (c *column) finish() {
	for _, child := range c.children {
		if c.field.Kind == types.Struct {
			c.pad(child)
		}
		child.finish()
	}
}

var (
	errNewField = errors.New("the table has no such column")
	errRetype   = errors.New("its type is not that of the values before it")
	errTooDeep  = fmt.Errorf("it is nested more than %d deep", types.MaxDepth)
	errTrailing = errors.New("there is more after the JSON object; each record goes on a line of its own")
)

func (d *Decoder) record(text []byte) error {
	// A record that the shortcut refuses is seldom alone, so it is then tried only now and then.
	if (d.refusals < 4 || d.refusals%32 == 0) && d.tokenize(text) {
		d.refusals = 0
		return d.appendTokens(text)
	}
	d.refusals++
	d.sawReplacement = false
	err := readRecord(&d.json, text, func() error { return d.object(d.root) })
	if err == nil && d.sawReplacement && hasHalfCharacter(text) {
		return errHalfCharacter
	}
	return err
}

// readRecord has object read the one JSON object in text, and explains any failure.
func readRecord(json *jx.Decoder, text []byte, object func() error) error {
	json.ResetBytes(text)
	kind := json.Next()
	err := errTrailing
	if kind == jx.Object {
		if err = object(); err == nil {
			if json.Skip() == io.EOF { //nolint:errorlint // the very end, not the end of something inside
				return nil
			}
			return errTrailing
		}
	}
	switch {
	case errors.As(err, new(*types.RowError)):
		return err
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return fmt.Errorf("it is not UTF-8 text: %s", types.Excerpt(text))
	case kind == jx.Array:
		return errors.New("it starts a JSON array; give one JSON object to a record or line")
	case kind != jx.Object:
		return fmt.Errorf("it is not a JSON object: %s", types.Excerpt(bytes.TrimSpace(text)))
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return fmt.Errorf("it ends before its JSON object does; each record goes on one line: %s", types.Excerpt(bytes.TrimSpace(text)))
	}
	return fmt.Errorf("it is not valid JSON: %w", err)
}

func (d *Decoder) object(c *column) error {
	fields, err := d.json.ObjIter()
	if err != nil {
		return err
	}
	row, guess := c.vector.Len(), &c.first
	for fields.Next() {
		child := *guess
		if child == nil || child.field.Name != string(fields.Key()) {
			if child = c.byName[string(fields.Key())]; child == nil {
				if err := d.unknown(c, fields.Key()); err != nil {
					return err
				}
				continue
			}
			*guess = child
		}
		if guess = &child.next; child.vector.Len() != row || child.reserved {
			if err := c.catchUp(child); err != nil {
				return err
			}
		}
		if err := d.value(child); err != nil {
			return err
		}
	}
	c.vector.EndNested()
	return fields.Err()
}

// unknown passes over a new field for as long as its value shows no type.
func (d *Decoder) unknown(parent *column, name []byte) error {
	if d.keyOnly || d.json.Next() == jx.Null {
		return d.json.Skip()
	}
	s, path := new(shape), join(parent.path, string(name))
	if err := (&Survey{json: &d.json}).observe(s, nil, path, parent.depth+1); err != nil {
		return err
	}
	if s.typed() {
		return &types.RowError{Field: path, Err: errNewField}
	}
	d.SawUntyped = true
	return nil
}

func (d *Decoder) value(c *column) (err error) {
	var text []byte
	switch kind := d.json.Next(); {
	case kind == jx.Object && c.field.Kind == types.Struct:
		return d.object(c)
	case kind == jx.Object && c.field.Kind == types.Map:
		return d.entries(c)
	case kind == jx.Array && c.field.Kind == types.List:
		return d.elements(c)
	case kind == jx.String:
		if text, err = d.json.StrBytes(); err != nil {
			return err
		}
		d.sawReplacement = d.sawReplacement || bytes.Contains(text, replacement)
		return c.scalar(kind, text)
	default:
		if text, err = d.json.Raw(); err != nil {
			return err
		}
		return c.scalar(kind, text)
	}
}

var (
	replacement      = []byte(string(utf8.RuneError))
	errHalfCharacter = errors.New(`a \uD800 to \uDFFF escape without its pair is half a character`)
	// The group matches a surrogate that neither a pair nor another escape has taken.
	escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)
)

// hasHalfCharacter finds the escapes that jx turns into U+FFFD, which would make
// different keys equal.
func hasHalfCharacter(record []byte) bool {
	return slices.ContainsFunc(escapes.FindAllSubmatchIndex(record, -1), func(at []int) bool { return at[2] >= 0 })
}

// scalar appends a string's content, or the text of another JSON value.
func (c *column) scalar(kind jx.Type, text []byte) error {
	switch f := c.field; {
	case kind == jx.String:
		if f.Draft && f.Kind <= types.Decimal {
			return c.fault(errRetype)
		}
	case kind == jx.Number && c.numeric:
		if f.Draft && f.Kind != types.Double && !isWhole(text) {
			return c.fault(errRetype)
		}
	case kind == jx.Null:
		c.appendNulls(1)
		return nil
	case kind == jx.Bool && f.Kind == types.Boolean:
	case f.Kind == types.String && (!f.Draft || kind == jx.Bool || kind == jx.Number): // it keeps any value as its JSON
	default:
		return c.fault(fmt.Errorf("the %s %s does not fit type %s", kind, types.Excerpt(text), f.TypeName()))
	}
	if err := c.vector.AppendParsed(text); err != nil {
		return c.fault(err)
	}
	return nil
}

func isWhole(number []byte) bool {
	for _, c := range number[1:] {
		if c-'0' > 9 {
			return false
		}
	}
	return true
}

func (d *Decoder) elements(c *column) error {
	elements, err := d.json.ArrIter()
	for err == nil && elements.Next() {
		err = d.value(c.children[0])
	}
	c.vector.EndNested()
	return cmp.Or(err, elements.Err())
}

func (d *Decoder) entries(c *column) error {
	keys, first := c.children[0], c.children[0].vector.Len()
	entries, err := d.json.ObjIter()
	for err == nil && entries.Next() {
		d.sawReplacement = d.sawReplacement || bytes.Contains(entries.Key(), replacement)
		if err = keys.scalar(jx.String, entries.Key()); err == nil {
			err = d.value(c.children[1])
		}
	}
	if err = cmp.Or(err, entries.Err()); err != nil {
		return err
	}
	d.order = types.Sequence(d.order[:0], first, keys.vector.Len())
	slices.SortFunc(d.order, func(a, b uint32) int { return types.Compare(keys.vector.At(int(a)), keys.vector.At(int(b))) })
	for i := 1; i < len(d.order); i++ {
		if key := keys.vector.At(int(d.order[i])); types.Compare(key, keys.vector.At(int(d.order[i-1]))) == 0 {
			return c.fault(fmt.Errorf("the key %s appears twice", types.Excerpt(keys.field.AppendText(nil, key))))
		}
	}
	c.vector.EndNested()
	return nil
}
