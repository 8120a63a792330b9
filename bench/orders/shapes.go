package orders

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// A Shape is what a workload adds to an order's twelve columns.
type Shape struct {
	// Key and Partition name columns. Columns declares those that are added, in Flink's SQL.
	Key, Partition, Columns string
	add                     func(g *Generator, dst []byte, id int64) []byte
}

// Columns declares an order's own, in Flink's SQL.
const Columns = "order_id BIGINT, version BIGINT, customer_id BIGINT, status STRING, amount DECIMAL(12,2), currency STRING, " +
	"quantity BIGINT, country STRING, shop STRING, email STRING, tracking STRING, updated_at TIMESTAMP_LTZ(6)"

const groups, fields = 8, 11 // which make a hundred columns in all

// The shapes.
var (
	Plain = Shape{Key: "order_id"}
	// UUID keys are text, in no order.
	UUID = Shape{Key: "order_key", Columns: ", order_key STRING", add: func(_ *Generator, dst []byte, id int64) []byte {
		var key uuid.UUID
		binary.BigEndian.PutUint64(key[:], scramble(id))
		binary.BigEndian.PutUint64(key[8:], scramble(int64(scramble(id))))
		return append(append(append(dst, `,"order_key":"`...), key.String()...), '"')
	}}
	// Days has each order on any day of a year. Flink wants the partition's column in the key.
	Days = Shape{Key: "order_id,order_date", Partition: "order_date", Columns: ", order_date DATE", add: func(_ *Generator, dst []byte, id int64) []byte {
		return append(start.AddDate(0, 0, -int(scramble(id)%365)).AppendFormat(append(dst, `,"order_date":"`...), time.DateOnly), '"')
	}}
	// Sparse has eight structs of eleven fields. An event has about three of each.
	Sparse = Shape{Key: "order_id", Columns: sparseColumns(), add: addSparse}
)

func scramble(id int64) uint64 {
	x := uint64(id+1) * 0x9e3779b97f4a7c15
	return (x ^ x>>31) * 0xbf58476d1ce4e5b9
}

func sparseColumns() (columns string) {
	var declared []string
	for f := range fields {
		declared = append(declared, fmt.Sprintf("f%d %s", f, []string{"BIGINT", "STRING"}[f%2]))
	}
	for g := range groups {
		columns += fmt.Sprintf(", g%d ROW<%s>", g, strings.Join(declared, ", "))
	}
	return columns
}

func addSparse(g *Generator, dst []byte, _ int64) []byte {
	r := g.random
	for group := r.IntN(4); group < groups; group += 1 + r.IntN(4) {
		dst = append(strconv.AppendInt(append(dst, `,"g`...), int64(group), 10), `":`...)
		for f, before := r.IntN(6), byte('{'); f < fields; f, before = f+1+r.IntN(6), ',' {
			dst = append(strconv.AppendInt(append(dst, before, '"', 'f'), int64(f), 10), `":`...)
			if f%2 == 0 {
				dst = strconv.AppendInt(dst, r.Int64N(100_000), 10)
			} else {
				dst = append(strconv.AppendInt(append(dst, `"value-`...), r.Int64N(200), 10), '"')
			}
		}
		dst = append(dst, '}')
	}
	return dst
}
