package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/secret"
	"github.com/nilas-io/nilas/internal/types"
)

// storedFormat is the version of what nilas keeps in a table beyond Iceberg's
// own: properties, state and tombstones.
const storedFormat = 1

// The properties that define a table. They are set once.
const (
	formatProperty      = "nilas.format"
	keyProperty         = "nilas.key"
	orderProperty       = "nilas.order-by"
	appendProperty      = "nilas.append"
	provisionalProperty = "nilas.provisional"
)

// Settings are what a table's properties tell nilas.
type Settings struct {
	// Managed says that nilas made the table or has taken it over.
	Managed bool
	// Provisional says that the table was made only to hold the files of a first
	// commit, which will define it.
	Provisional bool

	Key     []string // empty in an append-only table
	OrderBy string
	Append  bool

	TombstoneLife time.Duration
	TimeToLive    time.Duration // 0 keeps every partition

	TargetFileSize int64
	DeadShare      float64

	Window                        time.Duration
	MaxSnapshots, MinSnapshots    int64
	HourlyTags, DailyTags         int64
	ForeignSnapshotMillis         int64
	Grace                         time.Duration
	CollectGarbage, DropsMetadata bool

	// Invalid reports a setting that cannot be used. It stops writers, not readers.
	Invalid error
}

// tunables are the settings that users may change, with their defaults.
func (s *Settings) tunables() []tunable {
	return []tunable{
		{"nilas.tombstones.keep", "7d", &s.TombstoneLife},
		{"nilas.ttl", "0", &s.TimeToLive},
		{"nilas.compaction.dead-share", "0.23", &s.DeadShare},
		{"nilas.history.window", "30m", &s.Window},
		{"nilas.history.max-snapshots", "100", &s.MaxSnapshots},
		{"nilas.history.hourly-tags", "24", &s.HourlyTags},
		{"nilas.history.daily-tags", "4", &s.DailyTags},
		{"nilas.clean.grace", "1h", &s.Grace},
		{"write.target-file-size-bytes", "134217728", &s.TargetFileSize},
		{"write.metadata.delete-after-commit.enabled", "true", &s.DropsMetadata},
		{"history.expire.min-snapshots-to-keep", "1", &s.MinSnapshots},
		{"history.expire.max-snapshot-age-ms", "432000000", &s.ForeignSnapshotMillis},
		{"gc.enabled", "true", &s.CollectGarbage},
	}
}

type tunable struct {
	name, standard string
	target         any
}

func (t tunable) set(text string) (err error) {
	switch target := t.target.(type) {
	case *time.Duration:
		*target, err = ParseDuration(text)
	case *bool:
		*target, err = strconv.ParseBool(text)
	case *int64:
		if *target, err = strconv.ParseInt(text, 10, 64); err != nil || *target < 0 {
			err = errors.New("write a whole number, 0 or more")
		}
	case *float64:
		if *target, err = strconv.ParseFloat(text, 64); err != nil || !(*target > 0 && *target <= 1) {
			err = errors.New("write a share above 0 and up to 1")
		}
	}
	if err != nil {
		return fmt.Errorf("property %s=%s: %w", t.name, text, err)
	}
	return nil
}

// ParseDuration reads a length of time such as 90s, 1h30m or 7d.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < 0 {
		return 0, errors.New("write a length of time such as 90s, 1h30m or 7d")
	}
	return d, nil
}

// A Setting is a property that users may change, and the value in force.
type Setting struct{ Name, Value string }

// Tunable returns the table's settings.
func (v *View) Tunable() (all []Setting) {
	for _, t := range new(Settings).tunables() {
		all = append(all, Setting{t.name, v.properties.Get(t.name, t.standard)})
	}
	return all
}

// CheckProperty reports whether a user may give a property that value.
func CheckProperty(name, value string) error {
	if secret.Named(name) {
		return fmt.Errorf("%s is a secret, and anyone who reads the table can read its properties", name)
	}
	var names []string
	for _, t := range new(Settings).tunables() {
		if names = append(names, t.name); t.name == name {
			return t.set(cmp.Or(value, t.standard))
		}
	}
	if strings.HasPrefix(name, "nilas.") || name == "format-version" {
		return fmt.Errorf("%s is not a setting that can be changed; those are %s", name, strings.Join(names, ", "))
	}
	return nil
}

func parseSettings(p map[string]string, schema storedSchema) Settings {
	s := Settings{
		Managed: p[formatProperty] != "", Provisional: p[provisionalProperty] == "true",
		Key: types.SplitList(p[keyProperty]), OrderBy: p[orderProperty], Append: p[appendProperty] == "true",
	}
	if format, _ := strconv.Atoi(p[formatProperty]); format > storedFormat {
		s.Invalid = fmt.Errorf("a later nilas wrote it, in format %d; upgrade to write to it", format)
	}
	if len(s.Key) == 0 && !s.Append {
		for _, id := range schema.stored.IdentifierFieldIDs {
			_, path := schema.fields.ByID(id)
			s.Key = append(s.Key, path)
		}
	}
	for _, t := range s.tunables() {
		text, ok := p[t.name]
		if !ok {
			text = t.standard
		}
		s.Invalid = errors.Join(s.Invalid, t.set(text))
	}
	s.TargetFileSize = max(s.TargetFileSize, 1)
	return s
}

// Defining returns the properties that make a table nilas's, under s's key and order.
func (s Settings) Defining(keyIsIdentifier bool) map[string]string {
	p := map[string]string{formatProperty: strconv.Itoa(storedFormat)}
	if s.Provisional {
		return map[string]string{provisionalProperty: "true"}
	}
	if s.Append {
		p[appendProperty] = "true"
	} else if !keyIsIdentifier {
		p[keyProperty] = strings.Join(s.Key, ",")
	}
	if s.OrderBy != "" {
		p[orderProperty] = s.OrderBy
	}
	return p
}

// Writable reports why nilas cannot change the table, if it cannot.
func (v *View) Writable() error {
	switch {
	case v.FormatVersion() < 2:
		return v.Table.blame(errors.New("format version 1 has no deletes, and nilas never changes a table's version; upgrade it with the engine that made it"))
	case v.Settings.Invalid != nil:
		return v.Table.blame(v.Settings.Invalid)
	}
	return nil
}

// KeyFields returns the key's columns.
func (v *View) KeyFields() (fields []*types.Field, err error) {
	for _, name := range v.Settings.Key {
		f := v.schemas[0].fields.Lookup(name)
		if f != nil {
			f, _ = v.Schema.ByID(f.ID)
		}
		if f == nil {
			return nil, v.Table.blame(fmt.Errorf("its key column %s is not in its schema; if another engine renamed it, have that engine set the property %s", name, keyProperty))
		}
		fields = append(fields, f)
	}
	return fields, nil
}
