// Package kafkacases holds the tests that run against both the embedded broker
// and a real one.
package kafkacases

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
)

// Run runs each case on a topic of its own.
func Run(t *testing.T, newTopic func(t *testing.T, partitions int) *Topic) {
	for name, test := range map[string]func(*testing.T, *Lake, *Topic){
		"recreated while stopped": func(t *testing.T, l *Lake, topic *Topic) { recreated(t, l, topic, false) },
		"recreated while running": func(t *testing.T, l *Lake, topic *Topic) { recreated(t, l, topic, true) },
		"retention passes us":     lostRange,
		"transactions":            transactions,
		"partitions are added":    addedPartitions,
		"null values":             nullValues,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, NewLake(t, "v", "id"), newTopic(t, 1))
		})
	}
}

func row(id, version int) string { return fmt.Sprintf(`{"id":%d,"v":%d}`, id, version) }

func recreated(t *testing.T, l *Lake, topic *Topic, running bool) {
	topic.SendText(0, row(1, 1))
	daemon := l.Follow(topic)
	if l.Reaches(topic); !running {
		Must(daemon.Stop())
	}
	Must(topic.Admin.DeleteTopic(t.Context(), topic.Topic))
	topic.Create()
	topic.SendText(0, row(2, 1), row(3, 1), row(4, 1)) // past the old offset, so only the ID can tell
	if !running {
		daemon = l.Follow(topic)
	}
	_, err := daemon.Wait()
	Fails(t, err, "deleted and created again", "nilas offsets test.rows", "--to earliest")
	l.ExpectText(row(1, 1))

	l.Run(nil, "offsets", topic.Flags("--to", "earliest")...)
	Must(l.CatchUp(topic))
	l.ExpectText(row(1, 1), row(2, 1), row(3, 1), row(4, 1))
}

func lostRange(t *testing.T, l *Lake, topic *Topic) {
	topic.SendText(0, row(1, 1))
	Must(l.CatchUp(topic))
	topic.SendText(0, row(2, 1), row(3, 1), row(4, 1))
	var before kadm.Offsets
	before.AddOffset(topic.Topic, 0, 3, -1)
	Check(t, Must(topic.Admin.DeleteRecords(t.Context(), before)).Error())
	_, err := l.CatchUp(topic)
	Fails(t, err, "partition 0 has lost offsets 1 to 2", "--set 0=3")

	l.Run(nil, "offsets", "--set", "0=3")
	if snapshots := l.Run(nil, "snapshots"); snapshots[len(snapshots)-1]["reason"] != "offsets" {
		t.Fatal("the move is not recorded:", snapshots)
	}
	Must(l.CatchUp(topic))
	l.ExpectText(row(1, 1), row(4, 1))
}

func transactions(t *testing.T, l *Lake, topic *Topic) {
	producer := topic.Connect(kgo.TransactionalID(topic.Topic))
	transact := func(id int, outcome kgo.TransactionEndTry) {
		end := topic.End()
		Check(t, producer.BeginTransaction())
		Check(t, producer.ProduceSync(t.Context(), kgo.StringRecord(row(id, 1))).FirstErr())
		Check(t, producer.EndTransaction(t.Context(), outcome))
		Eventually(t, "the marker is stable", func() bool {
			stable, _ := Must(topic.Admin.ListCommittedOffsets(t.Context(), topic.Topic)).Lookup(topic.Topic, 0)
			return stable.Offset == end+2
		})
	}
	caughtUp := func() {
		Must(l.CatchUp(topic))
		if lag := l.Run(nil, "offsets", topic.Flags()...)[0]["lag"]; lag != model.Int(0) {
			t.Fatal("the lag is", lag)
		}
	}
	transact(1, kgo.TryCommit)
	transact(2, kgo.TryAbort)
	transact(3, kgo.TryCommit)
	caughtUp()
	transact(4, kgo.TryAbort)
	caughtUp()
	Check(t, producer.BeginTransaction())
	Check(t, producer.ProduceSync(t.Context(), kgo.StringRecord(row(5, 1))).FirstErr())
	caughtUp()
	l.ExpectText(row(1, 1), row(3, 1))
}

func addedPartitions(t *testing.T, l *Lake, topic *Topic) {
	grow := func() {
		topic.Partitions++
		Check(t, Must(topic.Admin.UpdatePartitions(t.Context(), topic.Partitions, topic.Topic)).Error())
		Eventually(t, "the partition takes records", func() bool {
			record := &kgo.Record{Partition: int32(topic.Partitions - 1), Value: []byte(row(topic.Partitions, 1))}
			return topic.Connect().ProduceSync(t.Context(), record).FirstErr() == nil
		})
	}
	topic.SendText(0, row(1, 1))
	daemon := l.Follow(topic)
	l.Reaches(topic)
	grow()
	Eventually(t, "the new partition is read", func() bool { return l.Position() == 2 })
	Must(daemon.Stop())
	grow()
	Must(l.CatchUp(topic))
	l.ExpectText(row(1, 1), row(2, 1), row(3, 1))
}

func nullValues(t *testing.T, l *Lake, topic *Topic) {
	null := func(key string) { topic.Produce(&kgo.Record{Key: []byte(key)}) }
	null("9") // before there is a table
	Must(l.CatchUp(topic))
	topic.SendText(0, row(1, 5), row(2, 5), row(3, 5), row(4, 5))
	null("1")
	Must(l.CatchUp(topic))
	null(`"2"`)
	null(`{"id":3,"other":true}`)
	null("8")
	topic.SendText(0, row(1, 4), row(2, 6), row(3, 4), row(8, 1))
	Must(l.CatchUp(topic))
	l.ExpectText(row(2, 6), row(4, 5), row(8, 1))

	null("eight")
	_, err := l.CatchUp(topic)
	Fails(t, err, "offset 13", "field id", "record's key")
}
