package types

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	decimalSyntax = regexp.MustCompile(`^(?:decimal|numeric)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)$`)
	fixedSyntax   = regexp.MustCompile(`^fixed\s*[\[(]\s*(\d+)\s*[\])]$`)
	sqlSpellings  = map[string]Kind{"bool": Boolean, "integer": Int, "bigint": Long, "text": String, "varchar": String}
)

// ParseType reads a type such as long, decimal(12,2) or
// map<string,list<struct<a:int,b:date>>>.
func ParseType(text string) (*Field, error) { return parseType(text, 0) }

func parseType(text string, depth int) (*Field, error) {
	text = strings.TrimSpace(text)
	if depth > MaxDepth {
		return nil, fmt.Errorf("the type is nested more than %d deep", MaxDepth)
	}
	if name, inner, ok := strings.Cut(text, "<"); ok && strings.HasSuffix(inner, ">") {
		return parseNested(strings.ToLower(strings.TrimSpace(name)), SplitList(inner[:len(inner)-1]), depth)
	}
	name := strings.ToLower(text)
	if m := decimalSyntax.FindStringSubmatch(name); m != nil {
		precision, _ := strconv.Atoi(m[1])
		scale, _ := strconv.Atoi(m[2])
		if precision < 1 || precision > MaxDigits || scale > precision {
			return nil, fmt.Errorf("%s: a decimal has 1 to %d digits, and no more decimals than digits", text, MaxDigits)
		}
		return &Field{Kind: Decimal, Precision: precision, Scale: scale}, nil
	}
	if m := fixedSyntax.FindStringSubmatch(name); m != nil {
		size, err := strconv.ParseInt(m[1], 10, 24)
		if err != nil || size < 1 {
			return nil, fmt.Errorf("%s: the length is out of range", text)
		}
		return &Field{Kind: Fixed, Size: int(size)}, nil
	}
	if k, ok := sqlSpellings[name]; ok {
		return Primitive(k), nil
	}
	var known []string
	for k, info := range kinds {
		if info.iceberg == nil {
			continue
		}
		if info.name == name {
			return Primitive(Kind(k)), nil
		}
		known = append(known, info.name)
	}
	return nil, fmt.Errorf("unknown type %q; the types are %s, decimal(P,S), fixed[N], list<T>, map<K,V> and struct<name:T,...>",
		text, strings.Join(known, ", "))
}

func parseNested(name string, parts []string, depth int) (*Field, error) {
	var children []*Field
	for _, part := range parts {
		var label string
		if name == "struct" {
			label, part, _ = strings.Cut(part, ":")
		}
		c, err := parseType(part, depth+1)
		if err != nil {
			return nil, err
		}
		c.Name = strings.TrimSpace(label)
		children = append(children, c)
	}
	switch {
	case (name == "list" || name == "array") && len(children) == 1:
		return ListOf(children[0]), nil
	case name == "map" && len(children) == 2 && !children[0].Nested():
		return MapOf(children[0], children[1]), nil
	case name == "struct" && len(children) > 0:
		return &Field{Kind: Struct, Children: children}, nil
	}
	return nil, errors.New("write a nested type as list<T>, map<K,V> with a primitive K, or struct<name:T,...>")
}

// Primitive returns a field of a kind that has no parameters.
func Primitive(k Kind) *Field {
	if k == UUID {
		return &Field{Kind: k, Size: 16}
	}
	return &Field{Kind: k}
}

// ListOf returns a list of element, which it names.
func ListOf(element *Field) *Field {
	element.Name = "element"
	return &Field{Kind: List, Children: []*Field{element}}
}

// MapOf returns a map from key to value, which it names.
func MapOf(key, value *Field) *Field {
	key.Name, key.Required, value.Name = "key", true, "value"
	return &Field{Kind: Map, Children: []*Field{key, value}}
}

// SplitList splits text at the commas outside brackets, and trims each part.
func SplitList(text string) []string {
	var parts []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case strings.ContainsRune("(<[", c):
			depth++
		case strings.ContainsRune(")>]", c):
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, strings.TrimSpace(text[start:i])), i+1
		}
	}
	if last := strings.TrimSpace(text[start:]); last != "" {
		parts = append(parts, last)
	}
	return parts
}
