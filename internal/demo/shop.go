package demo

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// An order is one version of a row.
type order struct {
	id, version, cents int64
	status, shop       string
}

func (o order) amount() string { return fmt.Sprintf("%d.%02d", o.cents/100, o.cents%100) }

func (o order) json(now time.Time) []byte {
	return fmt.Appendf(nil, `{"order_id":%d,"version":%d,"status":%q,"shop":%q,"amount":%s,"updated_at":%q}`,
		o.id, o.version, o.status, o.shop, o.amount(), now.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// A cancelled order is deleted from the table.
var statuses = []string{"created", "paid", "refunded"}

const cancelled = "cancelled"

var shops = []string{"Aberdeen", "Bergen", "Nuuk", "Oulu", "Reykjavík", "Tromsø"}

// A shop makes the events, and is the model that the table is checked against:
// it knows each order's newest version, whenever that is delivered.
type shop struct {
	orders  []order
	delayed []order
	late    int
}

// next returns an event to deliver.
func (s *shop) next() order {
	for {
		if len(s.delayed) > 500 {
			s.late++
			return s.release()
		}
		o := s.happen()
		if rand.IntN(20) > 0 {
			return o
		}
		s.delayed = append(s.delayed, o)
	}
}

func (s *shop) release() (o order) {
	o, s.delayed = s.delayed[0], s.delayed[1:]
	return o
}

func (s *shop) happen() order {
	if len(s.orders) > 0 && rand.IntN(3) > 0 {
		o := &s.orders[len(s.orders)-1-rand.IntN(min(len(s.orders), 30_000))]
		before := o.status
		switch chance := rand.IntN(10); {
		case before == "created" && chance < 8:
			o.status = "paid"
		case before == "created":
			o.status = cancelled
		case before == "paid" && chance == 0:
			o.status = "refunded"
		}
		if o.status != before {
			o.version++
			return *o
		}
	}
	s.orders = append(s.orders, order{int64(len(s.orders) + 1), 1, 500 + rand.Int64N(20_000), "created", shops[rand.IntN(len(shops))]})
	return s.orders[len(s.orders)-1]
}
