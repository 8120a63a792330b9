// Package orders generates the orders workload: JSON events of about 250 bytes
// and 12 columns. Half update an order, chosen uniformly, 2% delete one, and the
// rest create one; 5% of all events carry a version from the past.
package orders

import (
	"math/rand/v2"
	"strconv"
	"time"
)

// Flags are those with which nilas ingests the workload.
var Flags = []string{"--key", "order_id", "--order-by", "version", "--delete-when", "status=deleted", "--type", "amount=decimal(12,2)"}

var (
	statuses   = []string{"created", "paid", "packed", "shipped", "delivered", "refunded"}
	countries  = []string{"US", "DE", "GB", "FR", "JP", "BR", "IN", "CA", "AU", "NL", "SE", "ES", "IT", "MX", "PL", "KR"}
	currencies = []string{"USD", "EUR", "GBP", "JPY"}
	start      = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
)

// A Generator makes one sequence of events for each seed, and keeps a model of
// the table that they add up to.
type Generator struct {
	// UpdateShare is the share of events that update an order.
	UpdateShare float64
	// Recent, unless 0, confines updates and deletes to so many of the newest orders.
	Recent int64
	// InOrder leaves out deletes and late events, which not every peer can take.
	InOrder bool
	Shape   Shape

	random *rand.Rand
	events int64
	model  []row // by order ID
}

type row struct {
	version int64
	cents   int32 // negative once deleted
}

// New returns a generator.
func New(seed uint64) *Generator {
	return &Generator{UpdateShare: 0.5, random: rand.New(rand.NewPCG(seed, seed))}
}

// Next appends an event to dst, without a newline, and returns its order's ID.
func (g *Generator) Next(dst []byte) (_ []byte, id int64) {
	const deleteShare, lateShare, mostLate = 0.02, 0.05, 500_000
	r := g.random
	g.events++
	id, version, cents, status := int64(len(g.model)), g.events, 100+r.Int32N(50_000), statuses[0]
	if chance := r.Float64(); chance < g.UpdateShare+deleteShare && id > 0 && g.UpdateShare > 0 {
		if id, status = g.pick(), statuses[1+r.IntN(len(statuses)-1)]; chance < deleteShare && !g.InOrder {
			status = "deleted"
		}
	} else {
		g.model = append(g.model, row{})
	}
	if r.Float64() < lateShare && !g.InOrder {
		// It never ties with the newest, so the table is the same in any order of arrival.
		if version -= r.Int64N(min(version, mostLate)); version == g.model[id].version {
			version--
		}
	}
	if version > g.model[id].version {
		if g.model[id] = (row{version, cents}); status == "deleted" {
			g.model[id].cents = -1
		}
	}

	customer := int64(uint64(id)*0x9e3779b97f4a7c15>>40) % 2_000_000
	number := func(label string, n int64) { dst = strconv.AppendInt(append(dst, label...), n, 10) }
	text := func(label, value string) { dst = append(append(dst, label...), value...) }
	number(`{"order_id":`, id)
	number(`,"version":`, version)
	number(`,"customer_id":`, customer)
	text(`,"status":"`, status)
	number(`","amount":`, int64(cents/100))
	dst = append(dst, '.', byte('0'+cents/10%10), byte('0'+cents%10))
	text(`,"currency":"`, currencies[customer%4])
	number(`","quantity":`, 1+r.Int64N(9))
	text(`,"country":"`, countries[customer/4%16])
	number(`","shop":"shop-`, id%500)
	number(`","email":"user`, customer)
	dst = strconv.AppendUint(append(dst, `@example.com","tracking":"`...), r.Uint64()>>4|1<<59, 36)
	dst = start.Add(time.Duration(version)*time.Millisecond).AppendFormat(append(dst, `","updated_at":"`...), "2006-01-02T15:04:05.000Z")
	if dst = append(dst, '"'); g.Shape.add != nil {
		dst = g.Shape.add(g, dst, id)
	}
	return append(dst, '}'), id
}

func (g *Generator) pick() int64 {
	if g.Recent == 0 || g.Recent >= g.Keys() {
		return g.random.Int64N(g.Keys())
	}
	return g.Keys() - 1 - g.random.Int64N(g.Recent)
}

// Totals are a checksum of a table of orders.
type Totals struct{ Rows, Versions, Cents, Mix int64 }

// Add counts one row.
func (t *Totals) Add(id, version, cents int64) {
	t.Rows, t.Versions, t.Cents, t.Mix = t.Rows+1, t.Versions+version, t.Cents+cents, t.Mix+id*version%1_000_003
}

// Totals returns those of the table that the events so far add up to.
func (g *Generator) Totals() (t Totals) {
	for id := range g.Keys() {
		g.AddOrder(&t, id)
	}
	return t
}

// AddOrder counts one order as the model has it, unless it has been deleted.
func (g *Generator) AddOrder(t *Totals, id int64) {
	if r := g.model[id]; r.cents >= 0 {
		t.Add(id, r.version, int64(r.cents))
	}
}

// Events returns how many events there have been, which is the last one's version unless it is late.
func (g *Generator) Events() int64 { return g.events }

// Keys returns how many orders have been created.
func (g *Generator) Keys() int64 { return int64(len(g.model)) }
