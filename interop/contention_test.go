//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nilas-io/nilas/bench/orders"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

// A daemon commits uniform updates every second to slow storage, while other
// processes compact the whole table again and again, and upsert large batches.
// -long makes that twenty compactions and five batches of a million rows, and
// also holds the stream to its interval.
func TestStreamBatchAndCompactionAtOnce(t *testing.T) {
	compactions, batches, batchRows := 4, 2, 100_000
	if *long {
		compactions, batches, batchRows = 20, 5, 1_000_000
	}
	var delay atomic.Int64
	delay.Store(int64(50 * time.Millisecond))
	store := fakes3.New()
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(time.Duration(delay.Load()))
		store.ServeHTTP(w, request)
	}))
	defer s3.Close()
	l, topic, g := shared(NewLake(t, "version", "order_id")), FakeTopic(t, 1), orders.New(1)
	l.Config = snapshot.Config{Warehouse: "s3://lake", Catalog: "sqlite:" + filepath.Join(warehouse, "catalog.db"), Properties: map[string]string{"s3.endpoint": s3.URL}}

	// The batches are events from before the stream's, applied among them, so only
	// their versions keep the table right.
	var files []string
	for n := range 1 + batches {
		files = append(files, filepath.Join(t.TempDir(), "batch.jsonl"))
		file := Must(os.Create(files[n]))
		out := bufio.NewWriter(file)
		g.UpdateShare = 0.9 * float64(min(n, 1))
		for range batchRows {
			event, _ := g.Next(out.AvailableBuffer())
			Must(out.Write(append(event, '\n')))
		}
		Check(t, errors.Join(out.Flush(), file.Close()))
	}
	l.Run(nil, "ingest", append(files[:1:1], orders.Flags...)...)

	daemon := l.Command("ingest", append(topic.Flags("--commit-interval=1s", "--no-compaction"), orders.Flags...)...)
	var log bytes.Buffer
	daemon.Stderr = &log
	running, done := Start(t, daemon), make(chan struct{})
	var producing, others sync.WaitGroup
	producing.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			records := make([]*kgo.Record, 500)
			for i := range records {
				event, _ := g.Next(nil)
				records[i] = kgo.SliceRecord(event)
			}
			topic.Produce(records...)
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	Eventually(t, "the stream has begun", func() bool { return l.Position() > 0 })
	others.Go(func() {
		for range compactions {
			if report := l.Run(nil, "compact", "--full")[0]; report["commits"] == model.Int(0) || report["abandoned"] != model.Int(0) {
				t.Error("a compaction did not land:", report)
			}
			time.Sleep(time.Second) // so that there is something to compact
		}
	})
	others.Go(func() {
		for _, file := range files[1:] {
			l.Run(nil, "ingest", append([]string{file}, orders.Flags...)...)
		}
	})
	others.Wait()
	close(done)
	producing.Wait()
	l.Reaches(topic)
	Check(t, running.Signal(syscall.SIGTERM))

	var last time.Time
	var longest time.Duration
	for line := range strings.Lines(log.String()) {
		if stamp, _, ok := strings.Cut(strings.TrimPrefix(line, "time="), " level=INFO msg=committed"); ok {
			at := Must(time.Parse(time.RFC3339, stamp))
			longest, last = max(longest, at.Sub(cmp.Or(last, at))), at
		}
	}
	t.Logf("the longest time between two of the stream's %d commits was %s", strings.Count(log.String(), "msg=committed"), longest)
	if *long && longest > 3*time.Second {
		t.Error("that is more than three intervals")
	}

	delay.Store(0)
	addCatalog(l, "slow", map[string]string{".type": "jdbc", ".uri": "jdbc:sqlite:" + t.TempDir() + "/spark.db", ".warehouse": "s3://lake"}, s3.URL)
	want := g.Totals()
	Same(t, "Spark", sql(l, "CREATE NAMESPACE slow.test", fmt.Sprintf("CALL slow.system.register_table('test.copy', '%s')", l.Head().MetadataLocation()),
		"SELECT count(*) AS n, sum(version) AS versions, sum(amount) * 100 AS cents, sum(order_id * version % 1000003) AS mix FROM slow.test.copy"),
		[]model.Row{{"n": model.Int(want.Rows), "versions": model.Int(want.Versions), "cents": model.Int(want.Cents), "mix": model.Int(want.Mix)}})
}
