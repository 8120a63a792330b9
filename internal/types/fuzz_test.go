package types

import (
	"strings"
	"testing"
	"time"
)

func FuzzATypeReadsBackFromItsName(f *testing.F) {
	for _, seed := range []string{"long", "DECIMAL( 9, 2 )", "fixed[3]", "list<struct<a:int,b:map<string,list<date>>>>", "struct<>", "map<int", "list<list<>>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseType(text); err == nil {
			if again, err := ParseType(parsed.TypeName()); err != nil || again.TypeName() != parsed.TypeName() {
				t.Fatalf("%q is %s, which reads back with %v", text, parsed.TypeName(), err)
			}
		}
	})
}

func FuzzAValueReadsBackFromItsText(f *testing.F) {
	for _, seed := range []string{"true", "-12", "1.5e3", "NaN", "2024-02-29", "23:59:59.999999", "2024-02-29T01:02:03.123456789", "0001-01-01 00:00+14:00", "AAEC", "f79c3e09-677c-4bbd-a479-3f349cb785e7"} {
		f.Add(seed)
	}
	var fields []*Field
	for spelling := range strings.FieldsSeq("boolean int long float double decimal(9,2) decimal(38,10) date time timestamp timestamptz timestamp_ns timestamptz_ns string uuid fixed[3] binary") {
		fields = append(fields, mustType(f, spelling))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, field := range fields {
			if v, err := field.Parse([]byte(text)); err == nil {
				if again, err := field.Parse(field.AppendText(nil, v)); err != nil || Compare(v, again) != 0 {
					t.Fatalf("the %s %q prints as %q, which reads back with %v", field.TypeName(), text, field.Text(v), err)
				}
			}
		}
	})
}

func FuzzTimesAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{"2024-02-29T01:02:03Z", "1969-12-31T23:59:59.999999999-07:30", "2023-02-29T00:00:00Z", "2024-01-01T24:00:00Z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseStamp([]byte(text))
		want, err := time.Parse(time.RFC3339Nano, text)
		switch {
		case ok && err == nil && !time.Unix(got.Seconds, got.Nanos).Equal(want):
			t.Fatalf("%q became %+v", text, got)
		case ok && err != nil && strings.Contains(err.Error(), "out of range"):
			t.Fatalf("%q became %+v, though %v", text, got, err)
		}
	})
}

func FuzzAPartitioningReadsBackFromItsSpec(f *testing.F) {
	for _, seed := range []string{"day(at)", "bucket(16, id),name", "truncate(2,name),hour(at)", "bucket(0,id)", "void(id", "id,id"} {
		f.Add(seed)
	}
	schema := NewSchema(mustType(f, "struct<id:long,name:string,at:timestamp>").Children...).Renumbered()
	specOf := func(text string) (*Spec, error) {
		terms, err := ParseTerms(text)
		if err != nil {
			return nil, err
		}
		return NewSpec(0, terms, schema)
	}
	row := NewVector(schema)
	row.Children[0].AppendWord(-7)
	row.Children[1].AppendBytes([]byte("é"))
	row.Children[2].AppendWord(-1)
	row.EndNested()
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := specOf(text)
		if err != nil {
			return
		}
		if again, err := specOf(spec.String()); err != nil || again.String() != spec.String() {
			t.Fatalf("%q is %s, which reads back with %v", text, spec, err)
		}
		if parts, err := spec.Split(row, []uint32{0}); err == nil && len(parts) != 1 {
			t.Fatalf("%q puts a row in %d partitions", text, len(parts))
		}
	})
}
