//go:build interop

package interop

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/model"
)

// A soak is real processes on one topic: two daemons and a compactor on a keyed
// table, which the model judges, and a daemon on an append-only one, which shows
// any repeat.
type soak struct {
	*testing.T
	history         *model.History
	topic           *Topic
	keyed, appended *Lake
	sent            []model.Row
	commands        []func() *exec.Cmd
	running         []*Process
}

// TestSoak kills and freezes nilas's processes and the broker. With -long it makes
// 500 kills and fills the disk too, for which it must be able to mount one.
func TestSoak(t *testing.T) {
	kills, broker := 30, startKafka(t)
	s := &soak{T: t, history: model.NewHistory(1, model.Columns[:6]), topic: NewTopic(t, []string{broker.address}, "events", 3)}
	s.history.OrderBy, s.history.Keys = "version", 2000
	s.keyed, s.appended = LakeFor(t, s.history), LakeFor(t, s.history)
	s.appended.Name, s.appended.Config = "test.appended", s.keyed.Config
	disk := s.keyed.Config.Warehouse
	if *long {
		kills = 500
		mustRun(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", disk))
		t.Cleanup(func() { mustRun(t, exec.Command("umount", "--lazy", disk)) })
	}
	s.start()
	for kill := 1; kill <= kills; kill++ {
		s.kill()
		switch {
		case kill%10 == 0:
			s.freeze(s.running[rand.N(len(s.running))], rand.N(4*time.Second))
		case kill%100 == 15:
			s.check()
			s.freeze(broker.process, 3*time.Second)
			_ = broker.process.Signal(syscall.SIGKILL)
			broker.start()
			s.check()
		case kill%100 == 55:
			s.check()
			s.fill(disk)
			s.check()
		}
	}
	s.check()
	for _, p := range s.running {
		Check(t, p.Signal(syscall.SIGTERM))
	}
	t.Logf("%d kills, %d records", kills, len(s.sent))
}

func (s *soak) start() {
	often := s.topic.Flags("--commit-interval=100ms", "--commit-rows=40")
	keyed := func() *exec.Cmd { return s.keyed.Command("ingest", append(s.history.Flags(), often...)...) }
	s.commands = []func() *exec.Cmd{
		keyed, keyed, func() *exec.Cmd {
			return s.appended.Command("ingest", append(often, "--append", "--type="+strings.Join(s.history.Types(), ","))...)
		},
		func() *exec.Cmd { return s.keyed.Command("compact", "--every=300ms") },
	}
	s.send()
	for i, command := range s.commands {
		s.running = append(s.running, Start(s, command()))
		[]*Lake{s.keyed, s.keyed, s.appended, s.keyed}[i].Reaches(s.topic)
	}
	for _, l := range []*Lake{s.keyed, s.appended} {
		l.Set("nilas.history.window", "10s")
		l.Set("nilas.clean.grace", "20s")
	}
}

func (s *soak) send() {
	var records []*kgo.Record
	for _, row := range s.history.Batch(100) {
		s.sent, records = append(s.sent, row), append(records, s.topic.Record(s.history.Key, row))
	}
	s.topic.Produce(records...)
}

func (s *soak) kill() {
	s.send()
	time.Sleep(rand.N(400 * time.Millisecond))
	victim := rand.N(len(s.running))
	Fails(s, s.running[victim].Signal(syscall.SIGKILL), "killed") // so none has ended by itself
	s.running[victim] = Start(s, s.commands[victim]())
}

// freeze stops a process while records arrive, which makes a zombie of a daemon.
func (s *soak) freeze(p *Process, d time.Duration) {
	s.send()
	time.Sleep(rand.N(150 * time.Millisecond))
	Check(s, p.Process.Signal(syscall.SIGSTOP))
	thawed := make(chan error, 1)
	time.AfterFunc(d, func() { thawed <- p.Process.Signal(syscall.SIGCONT) })
	s.send()
	Check(s, <-thawed)
}

func (s *soak) fill(disk string) {
	ballast := Must(os.Create(filepath.Join(disk, "ballast")))
	for range 8 {
		var err error
		for err == nil { // again, since clean-up frees some
			_, err = ballast.Write(make([]byte, 1<<20))
		}
		if !errors.Is(err, syscall.ENOSPC) {
			s.Fatal(err)
		}
		s.send()
		time.Sleep(time.Second)
	}
	Check(s, errors.Join(ballast.Close(), os.Remove(ballast.Name())))
}

// check leaves every daemon connected, since one that starts in an outage gives up.
func (s *soak) check() {
	time.Sleep(time.Second)
	s.send()
	s.keyed.Reaches(s.topic)
	s.appended.Reaches(s.topic)
	s.keyed.Expect(s.history.Rows())
	s.appended.Expect(s.sent)
}
