package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nilas-io/nilas/internal/admin"
	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/kafkacases"
	"github.com/nilas-io/nilas/internal/testkit/model"
)

func TestKafkaCases(t *testing.T) {
	kafkacases.Run(t, func(t *testing.T, partitions int) *Topic { return FakeTopic(t, partitions) })
}

func TestCatchingUpEndsInAGapThatCompactionLeft(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 1)
	Must(topic.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, topic.Topic))
	for i := range 6 {
		topic.Produce(topic.Record([]string{"id"}, model.Row{"id": model.Int(i % 2), "n": model.Int(i)}))
	}
	topic.Fake.Compact()
	// The broker claims ten more offsets than it has records for, as one does
	// when the cleaner has emptied the last batches.
	const end = 16
	topic.Fake.ControlKey(int16(kmsg.ListOffsets), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.KeepControl()
		asked := request.(*kmsg.ListOffsetsRequest)
		response := asked.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return response, nil, asked.Topics[0].Partitions[0].Timestamp == -1
	})
	topic.Fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.KeepControl()
		asked := request.(*kmsg.FetchRequest)
		if asked.MaxWaitMillis > 0 {
			return nil, nil, false
		}
		response := asked.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: asked.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{{HighWatermark: end, LastStableOffset: end}}}}
		return response, nil, true
	})
	summary := Must(l.CatchUp(topic))
	if l.ExpectText(`{"id":0,"n":4}`, `{"id":1,"n":5}`); l.Position() != end || summary.Input >= 6 {
		t.Fatalf("the table is at %d after %d records", l.Position(), summary.Input)
	}
}

func TestAnIdleTopicMakesNoCommits(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 2)
	topic.SendText(0, `{"id":1}`)
	daemon := l.Follow(topic)
	l.Reaches(topic)
	before := l.Head().MetadataLocation()
	time.Sleep(600 * time.Millisecond)
	if summary := Must(daemon.Stop()); summary.Commits != 1 || l.Head().MetadataLocation() != before {
		t.Fatalf("%+v", summary)
	}
}

func TestABadRecordStopsTheStreamBeforeItsBatch(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 1)
	l.Pipeline.CommitRows = 2
	topic.SendText(0, `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`, `{"id":4,"n":"four"}`, `{"id":5,"n":5}`)
	_, err := l.CatchUp(topic)
	Fails(t, err, "topic events partition 0 offset 3", "field n", `"four" does not fit type long`)
	if l.ExpectText(`{"id":1,"n":1}`, `{"id":2,"n":2}`); l.Position() != 2 {
		t.Fatal("the table is at", l.Position())
	}
}

func TestSIGTERMCommitsWhatIsInHand(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 1)
	topic.SendText(0, `{"id":1}`, `{"id":2}`)
	var fetched atomic.Int32
	topic.Fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		fetched.Add(1)
		return nil, nil, false
	})
	daemon := Start(t, l.Command("ingest", topic.Flags("--key=id", "--commit-interval=1h")...))
	Eventually(t, "it has asked for more", func() bool { return fetched.Load() > 2 })
	Check(t, daemon.Signal(syscall.SIGTERM))
	l.ExpectText(`{"id":1}`, `{"id":2}`)
}

func TestStartFrom(t *testing.T) {
	t.Parallel()
	topic, noon := FakeTopic(t, 1), time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for id := range 3 {
		topic.Produce(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: noon.Add(time.Duration(id) * time.Hour)})
	}
	l := NewLake(t, "", "id")
	l.Run(nil, "ingest", topic.Flags("--key=id", "--until-caught-up", "--start-from=2026-03-01T13:30:00+01:00")...)
	topic.SendText(0, `{"id":3}`)
	l.Run(nil, "ingest", topic.Flags("--until-caught-up", "--start-from=latest")...) // only a first run minds it
	l.ExpectText(`{"id":1}`, `{"id":2}`, `{"id":3}`)
}

// An append-only table shows a repeat as surely as a loss; a keyed one is judged by its model.
func TestKillsLoseAndRepeatNothing(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		t.Run(fmt.Sprint("keyed=", keyed), func(t *testing.T) {
			t.Parallel()
			h, topic := model.NewHistory(1, model.Columns[:4]), FakeTopic(t, 3)
			l, flags := LakeFor(t, h), topic.Flags(h.Flags()...)
			if !keyed {
				flags = topic.Flags("--append")
			}
			var appended []model.Row
			for kill := range 25 {
				if keyed {
					topic.Play(h, 400)
				}
				for i := 0; !keyed && i < 3; i++ {
					var values []string
					for range 130 {
						appended = append(appended, model.Row{"n": model.Int(len(appended))})
						values = append(values, fmt.Sprintf(`{"n":%d}`, len(appended)-1))
					}
					topic.SendText(int32(i), values...)
				}
				before := l.Position()
				daemon := Start(t, l.Command("ingest", append(flags, "--commit-rows=23")...))
				if kill%5 != 0 { // most kills land among commits, and the others during the start
					Eventually(t, "it is committing", func() bool { return l.Position() > before })
				}
				time.Sleep(rand.N(60 * time.Millisecond))
				Fails(t, daemon.Signal(syscall.SIGKILL), "killed")
			}
			l.Run(nil, "ingest", append(flags, "--until-caught-up")...)
			if l.Reaches(topic); keyed {
				appended = h.Rows()
			}
			l.Expect(appended)
		})
	}
}

func TestTwoDaemonsApplyEachRecordOnce(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, ""), FakeTopic(t, 2)
	old, replacement := l.Follow(topic), l.Follow(topic)
	var want []model.Row
	for n := range 60 {
		want = append(want, model.Row{"n": model.Int(n)})
		topic.SendText(int32(n%2), string(model.Lines(want[n])))
		time.Sleep(20 * time.Millisecond)
	}
	l.Reaches(topic)
	if a, b := Must(old.Stop()), Must(replacement.Stop()); a.Input+b.Input != 60 {
		t.Errorf("they applied %d and %d records", a.Input, b.Input)
	}
	l.Expect(want)
	head, reached := l.Head(), map[int32]int64{}
	for _, s := range head.History() {
		for _, o := range admin.Offsets(Must(head.Of(s).State())) {
			if o.Offset < reached[o.Partition] {
				t.Fatalf("partition %d moved back to %d", o.Partition, o.Offset)
			}
			reached[o.Partition] = o.Offset
		}
	}
}

func TestPauseHoldsTheStreamAndCompaction(t *testing.T) {
	t.Parallel()
	l, topic := NewLake(t, "", "id"), FakeTopic(t, 1)
	topic.SendText(0, `{"id":1}`)
	daemon := l.Follow(topic)
	l.Reaches(topic)
	l.Run(nil, "pause")
	paused := l.Head().ID()
	topic.SendText(0, `{"id":2}`)
	Fails(t, l.Command("compact", "--full").Run(), "exit status 1")
	if time.Sleep(time.Second); l.Head().ID() != paused {
		t.Fatal("something committed to a paused table")
	}
	l.Run(nil, "resume")
	l.Reaches(topic)
	Must(daemon.Stop())
	l.ExpectText(`{"id":1}`, `{"id":2}`)
}
