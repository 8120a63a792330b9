//go:build interop

package interop

import (
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/catalogcases"
	"github.com/nilas-io/nilas/internal/testkit/kafkacases"
	"github.com/nilas-io/nilas/internal/testkit/model"
	"github.com/nilas-io/nilas/snapshot"
)

func TestEveryCatalog(t *testing.T) {
	s3 := startSeaweed(t)
	for name, config := range map[string]func(t *testing.T) snapshot.Config{
		"SQLite":   func(t *testing.T) snapshot.Config { return s3.config("sqlite:" + t.TempDir() + "/catalog.db") },
		"Postgres": func(t *testing.T) snapshot.Config { return s3.config(startPostgres(t)) },
		"REST":     func(*testing.T) snapshot.Config { return s3.restConfig() },
		"Glue": func(t *testing.T) snapshot.Config {
			config := s3.config("glue")
			config.Properties["glue.endpoint"] = startGlue(t)
			return config
		},
	} {
		t.Run(name, func(t *testing.T) { catalogcases.Run(t, config(t)) })
	}
}

func TestRealKafka(t *testing.T) {
	broker := startKafka(t)
	newTopic := func(t *testing.T, partitions int) *Topic {
		return NewTopic(t, []string{broker.address}, uniqueName(t), partitions)
	}
	t.Run("cases", func(t *testing.T) { kafkacases.Run(t, newTopic) })
	t.Run("compacted", func(t *testing.T) {
		h, topic := model.NewHistory(0, model.Columns[:2]), newTopic(t, 1)
		l := LakeFor(t, h)
		h.OrderBy, l.Pipeline.OrderBy, h.Keys = "", "", 20 // the cleaner keeps a key's last record
		var settings []kadm.AlterConfig
		for name, value := range map[string]string{"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"} {
			settings = append(settings, kadm.AlterConfig{Name: name, Value: &value})
		}
		Must(topic.Admin.AlterTopicConfigs(t.Context(), settings, topic.Topic))
		for range 30 {
			topic.Play(h, 50)
			time.Sleep(100 * time.Millisecond)
		}
		summary := Must(l.CatchUp(topic))
		if l.Expect(h.Rows()); summary.Input == 1500 || l.Position() != 1500 {
			t.Fatalf("the table is at %d after %d records", l.Position(), summary.Input)
		}
	})
}

// Two daemons read one topic: a keyed table is judged by the model, and an
// append-only one shows any repeat.
func TestKafkaToS3ThroughRESTSurvivesFaults(t *testing.T) {
	broker, s3 := startKafka(t), startSeaweed(t)
	h, topic := model.NewHistory(1, model.Columns), NewTopic(t, []string{broker.address}, "events", 3)
	keyed, appended := LakeFor(t, h), LakeFor(t, h)
	keyed.Config, appended.Config, appended.Name = s3.restConfig(), s3.restConfig(), "test.appended"
	var sent []model.Row
	send := func() {
		var records []*kgo.Record
		for _, row := range h.Batch(300) {
			sent, records = append(sent, row), append(records, topic.Record(h.Key, row))
		}
		topic.Produce(records...)
	}
	start := func() []*Process {
		often := topic.Flags("--commit-interval=200ms", "--commit-rows=70")
		return []*Process{
			Start(t, keyed.Command("ingest", append(h.Flags(), often...)...)),
			Start(t, appended.Command("ingest", append(often, "--append", "--type="+strings.Join(h.Types(), ","))...)),
		}
	}
	caughtUp := func() {
		keyed.Reaches(topic)
		appended.Reaches(topic)
	}

	for range 8 {
		send()
		daemons := start()
		time.Sleep(300*time.Millisecond + rand.N(time.Second))
		for _, daemon := range daemons {
			Fails(t, daemon.Signal(syscall.SIGKILL), "killed")
		}
	}
	daemons := start()
	caughtUp()

	send()
	_ = broker.process.Signal(syscall.SIGKILL)
	broker.start()
	send()
	caughtUp()

	// The outage takes the catalog too, and outlasts a request's retries.
	send()
	_ = s3.process.Signal(syscall.SIGTERM)
	send()
	time.Sleep(12 * time.Second)
	s3.start()
	send()
	caughtUp()

	for _, daemon := range daemons {
		Check(t, daemon.Signal(syscall.SIGTERM))
	}
	keyed.Expect(h.Rows())
	appended.Expect(sent)
	addCatalog(keyed, "remote", map[string]string{
		".type": "rest", ".uri": s3.rest, ".prefix": "lake", ".warehouse": "s3://lake", ".rest-metrics-reporting-enabled": "false",
		".rest.auth.type": "sigv4", ".rest.signing-name": "s3", ".rest.signing-region": "us-east-1", ".rest.auth.sigv4.delegate-auth-type": "none",
	}, "http://"+s3.address)
	request{Engine: "spark", Table: "remote." + keyed.Name}.expect(t, h.Rows())
}
