package reader_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nilas-io/nilas/reader"
	"github.com/nilas-io/nilas/snapshot"
	"github.com/nilas-io/nilas/writer"
)

type Visit struct {
	User string
	Day  time.Time `nilas:"day,date"`
	At   time.Time
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// visitsTable makes a table with each user's last visit of each day, as a daemon
// would keep it. It returns the table's place, a way to add visits, and one to tidy up.
func visitsTable(ctx context.Context) (_ reader.Options, visit func(user string, daysAgo int), remove func()) {
	config := snapshot.Config{Warehouse: must(os.MkdirTemp("", "example"))}
	w := must(writer.Open(ctx, "web.visits", writer.Options{
		Config: config, Definition: writer.Definition{Key: []string{"user", "day"}, OrderBy: "at", PartitionBy: "month(day)"},
	}))
	visit = func(user string, daysAgo int) {
		at := time.Now().UTC().AddDate(0, 0, -daysAgo)
		must(0, writer.Upsert(w, Visit{user, at.Truncate(24 * time.Hour), at}))
		must(w.Commit())
	}
	visit("ada", 200)
	visit("bo", 179)
	visit("bo", 3)
	visit("cy", 0)
	return reader.Options{Config: config}, visit, func() { must(0, errors.Join(w.Close(), os.RemoveAll(config.Warehouse))) }
}

// Distinct users over 180 days, up to this second: one scan of one table, with
// no realtime view to merge in.
func Example_distinctUsers() {
	ctx := context.Background()
	options, _, remove := visitsTable(ctx)
	defer remove()

	visits := must(reader.Open(ctx, "web.visits", options))
	defer visits.Close()
	since := time.Now().UTC().AddDate(0, 0, -180)
	where := fmt.Sprintf("day >= '%s' AND at >= '%s'", since.Format(time.DateOnly), since.Format(time.RFC3339))
	users := map[string]bool{}
	for row, err := range reader.Rows[struct{ User string }](ctx, visits, reader.Query{Where: where}) {
		if err != nil {
			log.Fatal(err)
		}
		users[row.User] = true
	}
	fmt.Println(len(users), "users")
	// Output: 2 users
}

func ExampleBatches() {
	ctx := context.Background()
	options, _, remove := visitsTable(ctx)
	defer remove()

	visits := must(reader.Open(ctx, "web.visits", options))
	defer visits.Close()
	for batch, err := range reader.Batches(ctx, visits, reader.Query{Columns: []string{"user"}, Where: "user LIKE 'c%'"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Column(0))
	}
	// Output: ["cy"]
}

func ExampleGet() {
	ctx := context.Background()
	options, _, remove := visitsTable(ctx)
	defer remove()

	visits := must(reader.Open(ctx, "web.visits", options))
	defer visits.Close()
	day := time.Now().UTC().AddDate(0, 0, -3).Format(time.DateOnly)
	for _, user := range []string{"bo", "cy"} {
		fmt.Println(user, must(reader.Get[Visit](ctx, visits, user, day)) != nil)
	}
	// Output:
	// bo true
	// cy false
}

func ExampleTable_Follow() {
	ctx := context.Background()
	options, visit, remove := visitsTable(ctx)
	defer remove()

	visits := must(reader.Open(ctx, "web.visits", options))
	defer visits.Close()
	visit("di", 0)
	for step, err := range visits.Follow(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		for change, err := range reader.Changes[Visit](ctx, step.From, step.To, reader.Query{}) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(change.Op, change.After.User)
		}
		// After a restart, open the table with At: reader.Position("greeter").
		must(0, step.To.SavePosition(ctx, "greeter"))
		break
	}
	// Output: c di
}

func ExampleTable_Splits() {
	ctx := context.Background()
	options, _, remove := visitsTable(ctx)
	defer remove()

	planner := must(reader.Open(ctx, "web.visits", options))
	defer planner.Close()
	splits := must(planner.Splits(ctx, "user <> 'ada'", 128<<20))

	// A split is a string. Each machine opens the table, and reads its share.
	worker := must(reader.Open(ctx, "web.visits", options))
	defer worker.Close()
	for _, split := range splits {
		for row, err := range reader.Rows[Visit](ctx, worker.Part(split), reader.Query{}) {
			fmt.Println(must(row, err).User)
		}
	}
	// Output:
	// bo
	// bo
	// cy
}
