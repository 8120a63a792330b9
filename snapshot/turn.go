package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/storage"
)

// A committer whose rebase outlasts the stream's interval would lose every
// race. So it asks for a turn in a table property, and commits that began later
// than its own wait until it lands or its lease runs out. They time the lease on
// their own clocks. A turn only saves work: no commit's safety rests on one.
const (
	turnProperty = "nilas.turn"
	turnFormat   = "%s %d %d %d" // committer, attempt, when the commit began, lease; both in milliseconds
	turnPoll     = 25 * time.Millisecond

	shortestLease = 2 * time.Second
	longestLease  = time.Minute
)

// An observedTurn is a request for a turn, and when this process first saw it.
type observedTurn struct {
	text   string
	asker  string
	began  time.Time
	lapses time.Time
}

func (t *Table) observeTurn(head *View) observedTurn {
	if text := head.properties[turnProperty]; text != t.turn.text {
		var attempt, began, lease int64
		t.turn = observedTurn{text: text}
		if _, err := fmt.Sscanf(text, turnFormat, &t.turn.asker, &attempt, &began, &lease); err == nil {
			t.turn.began, t.turn.lapses = time.UnixMilli(began), time.Now().Add(min(time.Duration(lease)*time.Millisecond, longestLease))
		}
	}
	return t.turn
}

func (a *attempts) mustGiveWay(head *View) bool {
	turn := a.table.observeTurn(head)
	return turn.asker != a.id && time.Now().Before(turn.lapses) && turn.began.UnixMilli() < a.began.UnixMilli()
}

// turnIsOver reports whether this commit should take the request away as it lands.
func (a *attempts) turnIsOver(head *View) bool {
	turn := a.table.observeTurn(head)
	return turn.text != "" && (turn.asker == a.id || !time.Now().Before(turn.lapses))
}

func (a *attempts) askForTurn(ctx context.Context, head *View) error {
	lease := min(max(4*a.took, shortestLease), longestLease)
	text := fmt.Sprintf(turnFormat, a.id, a.losses, a.began.UnixMilli(), lease.Milliseconds())
	a.asked = true
	err := a.table.update(ctx, head, table.NewSetPropertiesUpdate(iceberg.Properties{turnProperty: text}))
	a.wantsTurn = err != nil
	return err
}

// endTurn withdraws a request that no commit has taken away. If that fails, the
// lease runs out.
func (a *attempts) endTurn(ctx context.Context) {
	if head := a.table.Head(); a.asked && a.table.observeTurn(head).asker == a.id {
		_ = a.table.update(ctx, head, table.NewRemovePropertiesUpdate([]string{turnProperty}))
	}
}

func (t *Table) update(ctx context.Context, head *View, update table.Update) error {
	p := &proposal{requirements: []table.Requirement{table.AssertTableUUID(head.meta.TableUUID())}, updates: []table.Update{update}}
	_, err := t.swap(ctx, head, p, new(storage.Stage))
	return err
}
