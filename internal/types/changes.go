package types

// An Op is what a row of a batch does to its key.
type Op uint8

const (
	// Upsert makes the row its key's current one, unless a greater version is known.
	Upsert Op = iota
	// Delete removes the key's row, unless a greater version is known. The row
	// needs only its key and version.
	Delete
	// Remove removes the key's row, whatever its version. The row needs only its key.
	Remove
)

// Changes are rows in the order in which they happened, each with its Op.
type Changes struct {
	Rows *Vector
	Ops  []Op
}

// Reset empties c and gives it a schema, keeping its memory.
func (c *Changes) Reset(schema *Field) {
	if c.Rows == nil {
		c.Rows = new(Vector)
	}
	c.Rows.Reset(schema)
	c.Ops = c.Ops[:0]
}

// A RowError is a fault in one row of a batch.
type RowError struct {
	Row   int
	Field string // empty if the fault is in no one field
	Err   error
}

func (e *RowError) Error() string {
	if e.Field == "" {
		return e.Err.Error()
	}
	return "field " + e.Field + ": " + e.Err.Error()
}

func (e *RowError) Unwrap() error { return e.Err }
