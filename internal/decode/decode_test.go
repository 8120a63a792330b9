package decode

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nilas-io/nilas/internal/source"
	"github.com/nilas-io/nilas/internal/types"
)

func chunkOf(records ...string) *source.Chunk {
	c := new(source.Chunk)
	for _, text := range records {
		c.Records = append(c.Records, source.Record{Value: []byte(text)})
	}
	return c
}

func FuzzTheShortcutEqualsTheParser(f *testing.F) {
	for _, seed := range []string{
		`{"a":1,"b":"x","c":true}`, `{"a": -0, "b": "é", "c": null}` + "\r\n", `{"a":01}`, `{"a":1.}`, `{"a":1e2}`, `{"a":1,"b":"x\"y"}`, `{"a":1,}`,
		`{"a":1,"b":"tab	tab tab tab"}`, `{"a":1,"b":7,"c":false}x`, `{"a":1,"b":"x","c":true,"a":2}`, `{"a":nul}`, `{"a":`, `{"a": `, `{"a":1,"b":"`,
		`{"o":{"p":{"b":"x"},"a":2},"a":1}`, `{"o":{"a":1,"a":2}}`, `{"o":{},"c":true}`, `{"o":null,"o":{"a":1}}`, `{"o":{"a":1}`, `{"b":{"a":1}}`,
	} {
		f.Add(seed)
	}
	schema, _ := types.ParseType("struct<a:decimal(20,2),b:string,c:boolean,o:struct<a:long,p:struct<b:string>>>")
	f.Fuzz(func(t *testing.T, record string) {
		outcome := func(first string, refusals int) string {
			d := Decoder{refusals: refusals}
			if err := d.Decode(chunkOf(first, record), schema, &Rules{}); err != nil {
				return err.Error()
			}
			return string(d.Changes.Rows.AppendText(nil, 1))
		}
		if taught, untaught := outcome(`{"a":1,"b":"x","c":true}`, 0), outcome(`{}`, 5); taught != untaught {
			t.Fatalf("%q gave %s, and %s without the shortcut", record, taught, untaught)
		}
	})
}

func FuzzASurveyedRecordDecodes(f *testing.F) {
	f.Add(`{"a":[{"b":1},{"b":2.5,"c":[]}],"d":"2024-01-01"}`, `{"a":null,"d":7,"e":{}}`)
	f.Add(`{"a":[[],[null]]}`, `{"a":[[true]]}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		chunk, survey := chunkOf(first, second), &Survey{Schema: types.NewSchema()}
		if survey.Observe(chunk) != nil {
			return
		}
		schema, err := survey.Result()
		if err != nil {
			return
		}
		// These faults are in the values, which a survey does not judge.
		err = new(Decoder).Decode(chunk, schema, &Rules{})
		if text := fmt.Sprint(err); err != nil && !strings.Contains(text, "twice") && !strings.Contains(text, "UTF-8") && !strings.Contains(text, "type double") {
			t.Fatalf("%q and %q under %s: %v", first, second, schema.TypeName(), err)
		}
	})
}

func TestLimitsAreRefused(t *testing.T) {
	var wide strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&wide, `,"f%d":1`, i)
	}
	for record, why := range map[string]string{
		`{"a":` + strings.Repeat("[", 100_000): "nested more than 32 deep",
		`{"id":1` + wide.String() + "}":        "more than 2000 columns",
	} {
		if err := (&Survey{Schema: types.NewSchema()}).Observe(chunkOf(record)); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %.200v, want %s", err, why)
		}
	}
}

func TestHalfACharacterIsRefusedInAnyKey(t *testing.T) {
	schema, _ := types.ParseType("struct<id:string,m:map<string,long>>")
	for _, record := range []source.Record{{Value: []byte(`{"m":{"\ud800":1}}`)}, {Key: []byte(`"\ud800"`)}, {Key: []byte(`{"id":"\udc00"}`)}} {
		if err := new(Decoder).Decode(&source.Chunk{Records: []source.Record{record}}, schema, &Rules{Key: []string{"id"}}); !errors.Is(err, errHalfCharacter) {
			t.Errorf("%s%s: got %v", record.Key, record.Value, err)
		}
	}
}
