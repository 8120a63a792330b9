package types

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func mustType(t testing.TB, spelling string) *Field {
	f, err := ParseType(spelling)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestParsing(t *testing.T) {
	for _, c := range [][3]string{ // type, text, and what it prints as, or ! and why not
		{"long", "-9223372036854775808", "-9223372036854775808"},
		{"long", "12.50e1", "125"},
		{"long", "-0", "0"},
		{"long", "1.", "1"},
		{"long", "", "!not a number"},
		{"long", "1,000", "!not a number"},
		{"decimal(4,2)", "99.99", "99.99"},
		{"decimal(4,2)", "100", "!out of range"},
		{"decimal(4,2)", "-0.05", "-0.05"},
		{"decimal(4,4)", "0", "0.0000"},
		{"decimal(38,37)", "-1", "-1." + strings.Repeat("0", 37)},
		{"decimal(38,0)", strings.Repeat("9", 38), strings.Repeat("9", 38)},
		{"float", "0.1", "0.1"},
		{"float", "1e39", "!out of range"},
		{"double", "-0.0", "-0.0"},
		{"double", "3", "3.0"},
		{"date", "2024-02-29", "2024-02-29"},
		{"date", "2100-02-29", "!YYYY-MM-DD"},
		{"date", "01/02/2024", "!YYYY-MM-DD"},
		{"time", "23:59:59.000001", "23:59:59.000001"},
		{"time", "24:00:00", "!hh:mm:ss"},
		{"timestamp", "0001-01-01 00:00", "0001-01-01T00:00:00"},
		{"timestamp", "2024-01-01T00:00:00Z", "!would be lost"},
		{"timestamptz", "1970-01-01T00:00:00.5+0530", "1969-12-31T18:30:00.5Z"},
		{"timestamptz", "2024-01-01T00:00:00-08", "2024-01-01T08:00:00Z"},
		{"timestamptz", "2024-01-01T00:00:00", "!needs Z"},
		{"timestamptz", "2024-01-01T00:00:00.0000001Z", "!rounded"},
		{"timestamp_ns", "2300-01-01T00:00:00", "!out of range"},
		{"string", "\xff", "!not UTF-8"},
		{"fixed[2]", "AQID", "!holds 3 bytes"},
	} {
		f := mustType(t, c[0])
		v, err := f.Parse([]byte(c[1]))
		if why, bad := strings.CutPrefix(c[2], "!"); bad && (err == nil || !strings.Contains(err.Error(), why)) || !bad && (err != nil || f.Text(v) != c[2]) {
			t.Errorf("%s %q: got %v, %v; want %s", c[0], c[1], v, err, c[2])
		}
	}
}

func TestDatesAgreeWithTheStandardLibrary(t *testing.T) {
	for day := time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 10_000; day = day.AddDate(0, 0, 13) {
		if s, ok := ParseStamp([]byte(day.Format(time.DateOnly))); !ok || s.Seconds != day.Unix() {
			t.Fatal(day, s)
		}
	}
}

func FuzzNumbersAreExact(f *testing.F) {
	for _, seed := range []string{"0", "-1.50", "123456789012345678", "0.1e3", "9007199254740993", "1e-2", "00", "99999999999999999.9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, spelling := range []string{"long", "decimal(18,3)", "decimal(38,20)"} {
			field := mustType(t, spelling)
			v, err := field.Parse([]byte(text))
			if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); err != nil || len(exponent) > 4 {
				continue
			}
			got, _ := new(big.Rat).SetString(field.Text(v))
			if want, ok := new(big.Rat).SetString(text); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%s %q became %s", spelling, text, got)
			}
		}
		if got, ok := shortFloat([]byte(text)); ok {
			if want, _ := strconv.ParseFloat(text, 64); got != want {
				t.Fatalf("%q became %v", text, got)
			}
		}
	})
}

func TestWordsSortAsFloatsDo(t *testing.T) {
	ascending := []float64{math.Inf(-1), -1, -5e-324, math.Copysign(0, -1), 0, 5e-324, 1, math.Inf(1), -math.NaN()}
	for i := 1; i < len(ascending); i++ {
		if FloatWord(ascending[i-1]) >= FloatWord(ascending[i]) {
			t.Error(ascending[i-1], ascending[i])
		}
	}
}

func TestShortenedBoundsStillBound(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 1)), []rune("a\x7f\u07ff\ud7ff\uffff\ufffd\U0010ffff")
	for range 10_000 {
		var text []rune
		for range 4 {
			text = append(text, letters[random.IntN(len(letters))])
		}
		f, v := Primitive(String), Value{Bytes: []byte(string(text))}
		r := f.Shorten(f.RangeOf(v), 2)
		if _, err := f.Parse(r.Upper.Bytes); err != nil || Compare(r.Lower, v) > 0 || !r.Upper.Null && Compare(r.Upper, v) < 0 {
			t.Fatalf("%q has the bounds %q and %q", text, r.Lower.Bytes, r.Upper.Bytes)
		}
	}
}

// The hashes are those in the appendix of the Iceberg spec.
func TestBucketHashes(t *testing.T) {
	for c, want := range map[[2]string]int32{
		{"int", "34"}: 2017239379, {"long", "34"}: 2017239379, {"decimal(9,2)", "14.20"}: -500754589, {"decimal(30,2)", "14.20"}: -500754589,
		{"date", "2017-11-16"}: -653330422, {"time", "22:31:08"}: -662762989, {"timestamp", "2017-11-16T22:31:08"}: -2047944441,
		{"timestamp_ns", "2017-11-16T22:31:08.000001001"}: -1207196810, {"string", "iceberg"}: 1210000089,
		{"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7"}: 1488055340, {"binary", "AAECAw=="}: -188683207,
	} {
		f := mustType(t, c[0])
		if v, err := f.Parse([]byte(c[1])); err != nil || int32(f.bucketHash(v)) != want {
			t.Errorf("%v: got %d, %v", c, int32(f.bucketHash(v)), err)
		}
	}
}
