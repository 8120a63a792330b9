package writer_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

type Order struct {
	ID      int64
	Version int64
	Amount  string `nilas:"amount,decimal(12,2)"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	warehouse, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(warehouse)

	w, err := writer.Open(context.Background(), "shop.orders", writer.Options{
		Config:     snapshot.Config{Warehouse: warehouse},
		Definition: writer.Definition{Key: []string{"id"}, OrderBy: "version"},
	})
	check(err)
	defer w.Close()
	check(writer.Upsert(w, Order{1, 2, "19.90"}, Order{2, 1, "5.00"}))
	_, err = w.Commit()
	check(err)

	check(writer.Upsert(w, Order{1, 1, "18.00"})) // too late
	check(writer.Delete(w, struct{ ID, Version int64 }{2, 2}))
	result, err := w.Commit()
	check(err)
	fmt.Println(result.Deleted, "deleted,", result.Superseded, "superseded")
	// Output: 1 deleted, 1 superseded
}
