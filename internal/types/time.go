package types

import (
	"math"
	"time"
)

const secondsPerDay = 86400

// A Stamp is a parsed ISO 8601 date, with or without a time and an offset.
type Stamp struct {
	Seconds, Nanos   int64
	HasTime, IsZoned bool
}

// ParseStamp reads YYYY-MM-DD, optionally followed by T or a space and
// hh:mm[:ss[.f]], and then by Z or an offset.
func ParseStamp(text []byte) (s Stamp, ok bool) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return s, false
	}
	century, year, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if century < 0 || year < 0 || month < 1 || month > 12 || day < 1 {
		return s, false
	}
	year += century * 100
	days := daysSinceEpoch(year, month, day)
	if day > 28 && days >= daysSinceEpoch(year, month+1, 1) {
		return s, false
	}
	s.Seconds = days * secondsPerDay
	if len(text) == 10 {
		return s, true
	}
	seconds, nanos, zone, ok := parseClock(text[11:])
	if !ok || text[10] != 'T' && text[10] != ' ' && text[10] != 't' {
		return s, false
	}
	offset, ok := parseOffset(zone)
	return Stamp{Seconds: s.Seconds + seconds - offset, Nanos: nanos, HasTime: true, IsZoned: len(zone) > 0}, ok
}

// In returns s in the units of a timestamp kind, if it fits them exactly.
func (s Stamp) In(k Kind) (int64, error) {
	if kinds[k].perSecond == 1e6 {
		if s.Nanos%1000 != 0 {
			return 0, errRounding
		}
		return s.Seconds*1e6 + s.Nanos/1000, nil
	}
	if s.Seconds >= math.MaxInt64/int64(1e9) || s.Seconds <= math.MinInt64/int64(1e9) {
		return 0, errRange
	}
	return s.Seconds*1e9 + s.Nanos, nil
}

func twoDigits(b []byte) int64 {
	if len(b) < 2 || b[0]-'0' > 9 || b[1]-'0' > 9 {
		return -1
	}
	return int64(b[0]-'0')*10 + int64(b[1]-'0')
}

// daysSinceEpoch counts years from March, so that a leap day comes last, and
// from 400 years early, so that every division is of a positive number.
func daysSinceEpoch(year, month, day int64) int64 {
	y, m := uint64(year+400), uint64(month)
	if m < 3 {
		y, m = y-1, m+12
	}
	const epoch = 719468 + 146097
	return int64(y*365+y/4-y/100+y/400+(153*(m-3)+2)/5) + day - 1 - epoch
}

func parseClock(text []byte) (seconds, nanos int64, rest []byte, ok bool) {
	if len(text) < 5 || text[2] != ':' {
		return 0, 0, nil, false
	}
	hour, minute, second := twoDigits(text), twoDigits(text[3:]), int64(0)
	rest = text[5:]
	if len(rest) >= 3 && rest[0] == ':' {
		second, rest = twoDigits(rest[1:]), rest[3:]
		if len(rest) > 1 && rest[0] == '.' && rest[1]-'0' <= 9 {
			n := 0
			for rest = rest[1:]; len(rest) > 0 && rest[0]-'0' <= 9 && n < 9; rest, n = rest[1:], n+1 {
				nanos = nanos*10 + int64(rest[0]-'0')
			}
			nanos *= powersOfTen[9-n]
		}
	}
	return hour*3600 + minute*60 + second, nanos, rest, uint64(hour) < 24 && uint64(minute) < 60 && uint64(second) < 60
}

func parseOffset(zone []byte) (seconds int64, ok bool) {
	var minutes int64
	switch {
	case len(zone) == 0:
		return 0, true
	case len(zone) == 1:
		return 0, zone[0] == 'Z' || zone[0] == 'z'
	case len(zone) == 5 || len(zone) == 6 && zone[3] == ':':
		minutes = twoDigits(zone[len(zone)-2:])
	case len(zone) != 3:
		return 0, false
	}
	hours := twoDigits(zone[1:])
	seconds = hours*3600 + minutes*60
	if zone[0] == '-' {
		seconds = -seconds
	}
	return seconds, (zone[0] == '-' || zone[0] == '+') && uint64(hours) < 24 && uint64(minutes) < 60
}

func parseDate(f *Field, text []byte) (int64, []byte, error) {
	s, ok := ParseStamp(text)
	if !ok || s.HasTime {
		return 0, nil, f.misfit(text, "write a date as YYYY-MM-DD")
	}
	return s.Seconds / secondsPerDay, nil, nil
}

func formatDate(f *Field, dst []byte, v Value) []byte {
	return f.timeOf(v.Word).AppendFormat(dst, time.DateOnly)
}

func parseTime(f *Field, text []byte) (int64, []byte, error) {
	seconds, nanos, rest, ok := parseClock(text)
	if !ok || len(rest) > 0 || nanos%1000 != 0 {
		return 0, nil, f.misfit(text, "write a time as hh:mm:ss, with at most six decimals")
	}
	return seconds*1e6 + nanos/1000, nil, nil
}

func formatTime(_ *Field, dst []byte, v Value) []byte {
	return time.UnixMicro(v.Word).UTC().AppendFormat(dst, "15:04:05.999999")
}

func parseTimestamp(f *Field, text []byte) (int64, []byte, error) {
	s, ok := ParseStamp(text)
	switch {
	case !ok || !s.HasTime:
		return 0, nil, f.misfit(text, "write a timestamp as YYYY-MM-DDThh:mm:ss")
	case s.IsZoned && !f.Kind.Zoned():
		return 0, nil, f.misfit(text, "its offset from UTC would be lost")
	case !s.IsZoned && f.Kind.Zoned():
		return 0, nil, f.misfit(text, "it needs Z or an offset from UTC")
	}
	word, err := s.In(f.Kind)
	if err != nil {
		return 0, nil, f.misfit(text, err.Error())
	}
	return word, nil, nil
}

func formatTimestamp(f *Field, dst []byte, v Value) []byte {
	dst = f.timeOf(v.Word).AppendFormat(dst, time.RFC3339Nano)
	if !f.Kind.Zoned() {
		dst = dst[:len(dst)-1]
	}
	return dst
}
