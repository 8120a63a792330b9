package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/nilas-io/nilas/internal/parallel"
	"github.com/nilas-io/nilas/internal/storage"
	"github.com/nilas-io/nilas/internal/types"
	"github.com/nilas-io/nilas/mor"
)

// Every change to a table goes through Committer.Commit. The caller has already
// made its data files durable. Then, for as long as it takes:
//
//  1. Refresh. If an earlier attempt may have landed, look for its commit number
//     in the head's state, and stop if it is there.
//  2. Give way to anyone who asked for a turn before this commit began.
//  3. Rebase: the caller says what to change, given this head. Fences are here.
//  4. Build the deletes, manifests and lists in memory, and upload them at once.
//  5. Swap, on the condition that the head is still the one of step 3.
//  6. On losing the race twice, ask for a turn.
//
// A crash before step 5 leaves only files that nothing names, which clean-up
// takes. After it the commit is whole. A swap that fails may still land later,
// so nothing is deleted here. Its retry is safe, because all the attempts on one
// head exclude each other, and once the head has moved without one, none can land.

// A Change is what one commit does.
type Change struct {
	// Reason says in a word or two why the commit was made.
	Reason string
	// State is the state after the change. Checked is set by the commit.
	State  State
	Counts Counts

	Added, Removed []*mor.File
	// Stage holds the added files that have not been uploaded yet.
	Stage storage.Stage
	// Rewrite says that no row changes. Checks says that the change leaves each
	// key live once, whatever other engines have added.
	Rewrite, Checks bool

	// Pinned and Unpinned are the tombstone files to shield from other engines'
	// clean-up, and those to shield no longer.
	Pinned, Unpinned []*mor.File

	// Schema and Spec, if set, become the current ones. Only the first commit of
	// a provisional table sets Identifiers or Spec.
	Schema      *types.Field
	Identifiers []int
	Spec        *types.Spec
	// Properties are set, or removed if empty.
	Properties map[string]string
	// Tags are set, or removed if they have no snapshot.
	Tags map[string]Tag

	// MetadataOnly says that the change needs no snapshot. It must then be
	// harmless to repeat.
	MetadataOnly bool
	// ExpireAll drops all the history that nilas keeps of its own accord.
	ExpireAll bool
}

// A Rebase returns the change to make on top of head, or nil to make none.
type Rebase func(ctx context.Context, head *View) (*Change, error)

// A Committer numbers its commits, so that it can recognise them afterwards.
type Committer struct {
	table   *Table
	id      string
	commits int64
}

// Committer returns a new committer.
func (t *Table) Committer() *Committer {
	return &Committer{table: t, id: fmt.Sprintf("%012x", rand.Uint64()>>16)}
}

// A Result is the outcome of a commit.
type Result struct {
	// Head is the newest view, and includes the change.
	Head *View
	// Exact says that Head is just what the last rebase made of its head. It is
	// false if the commit was found to have landed afterwards, or was not made.
	Exact bool
}

// ErrOutcomeUnknown reports a commit that may have landed, or may still land.
var ErrOutcomeUnknown = errors.New("the commit may or may not have landed")

// maxFailures is how many errors in a row, other than lost races, end a commit.
const maxFailures = 6

// Commit lands the change that rebase describes.
func (c *Committer) Commit(ctx context.Context, rebase Rebase) (Result, error) {
	t := c.table
	if err := t.committing.Acquire(ctx); err != nil {
		return Result{}, err
	}
	defer t.committing.Release()
	c.commits++
	a := &attempts{Committer: c, began: time.Now()}
	defer a.endTurn(ctx)

	for {
		head, err := t.Refresh(ctx)
		if err == nil && a.doubtful != 0 {
			var landed bool
			if landed, err = a.landed(head); landed {
				return Result{Head: head}, nil
			}
		}
		if err == nil && a.mustGiveWay(head) {
			if err = parallel.Sleep(ctx, turnPoll); err == nil {
				continue
			}
		}
		if err == nil && a.wantsTurn {
			if err = a.askForTurn(ctx, head); err == nil {
				continue
			}
		} else if err == nil {
			var result Result
			if result, err = a.attempt(ctx, head, rebase); err == nil {
				return result, nil
			}
		}
		if err := a.recover(ctx, head, err); err != nil {
			if a.doubtful != 0 {
				err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
			}
			return Result{}, err
		}
	}
}

// attempts is what one commit remembers from one attempt to the next.
type attempts struct {
	*Committer
	began            time.Time
	took             time.Duration // by the last attempt
	losses, failures int
	// doubtful is the sequence number of the first attempt that may yet land,
	// and doubtfulBase the head that it needs.
	doubtful, doubtfulBase int64
	wantsTurn, asked       bool
}

// swapError is a failure of step 5.
type swapError struct{ error }

func (e swapError) Unwrap() error { return e.error }

func (a *attempts) attempt(ctx context.Context, head *View, rebase Rebase) (Result, error) {
	start := time.Now()
	defer func() { a.took = time.Since(start) }()
	change, err := rebase(ctx, head)
	if err != nil || change == nil {
		return Result{Head: head}, err
	}
	b, err := build(ctx, head, change, commitMark{ID: a.id, Commit: a.commits}, a.turnIsOver(head))
	if err != nil || len(b.updates) == 0 {
		return Result{Head: head}, err
	}
	landed, err := a.table.swap(ctx, head, &b.proposal, &change.Stage)
	if err != nil {
		if errors.As(err, new(swapError)) && b.snapshot != nil && a.doubtful == 0 {
			a.doubtful, a.doubtfulBase = b.snapshot.SequenceNumber, head.ID()
		}
		return Result{}, err
	}
	a.asked = a.asked && landed.properties[turnProperty] != ""
	return Result{Head: landed, Exact: b.adopt(landed)}, nil
}

// swap uploads the stage, and then asks the catalog to apply p to base.
func (t *Table) swap(ctx context.Context, base *View, p *proposal, stage *storage.Stage) (*View, error) {
	swap, err := t.catalog.backend.propose(ctx, t.id, base.version, p, stage)
	if err == nil {
		err = stage.Upload(ctx, t.Store())
	}
	if err != nil {
		return nil, t.blame(err)
	}
	landed, err := t.advance(ctx, func(ctx context.Context) (*version, error) {
		if intercept := t.catalog.config.Intercept; intercept != nil && intercept.Swap != nil {
			return intercept.swap(ctx, swap)
		}
		return swap(ctx)
	})
	if err != nil {
		return nil, swapError{err}
	}
	return landed, nil
}

func (i *Interceptor) swap(ctx context.Context, swap func(context.Context) (*version, error)) (*version, error) {
	landed := make(chan *version, 1)
	if err := i.Swap(ctx, func(ctx context.Context) error {
		v, err := swap(ctx)
		if err == nil {
			landed <- v
		}
		return err
	}); err != nil {
		return nil, err
	}
	return <-landed, nil
}

// landed reports whether a doubtful attempt is in head, and ends the doubt if
// it no longer can be.
func (a *attempts) landed(head *View) (bool, error) {
	state, err := head.State()
	if err != nil && !errors.Is(err, ErrStateLost) {
		return false, err
	}
	for _, m := range state.Committers {
		if m.ID == a.id && m.Commit == a.commits {
			return true, nil
		}
	}
	if state.Forgotten >= a.doubtful {
		return false, a.table.blame(errors.New("too many others have committed since to tell"))
	}
	if head.ID() != a.doubtfulBase {
		a.doubtful = 0
	}
	return false, nil
}

// recover waits before the next attempt, or returns the error if there should be none.
func (a *attempts) recover(ctx context.Context, base *View, err error) error {
	if refused, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrPermission) && strings.HasSuffix(refused.Path, ".puffin") && !a.table.refusesPuffin.Swap(true) {
		return nil
	}
	lost := errors.Is(err, table.ErrCommitFailed) || base.Outlived(ctx, err)
	if !lost && errors.As(err, new(swapError)) && ctx.Err() == nil {
		// Catalogs report a lost race in many ways; a changed table is the proof.
		head, _ := a.table.Refresh(ctx)
		lost = head != nil && head.location != base.location
	}
	if lost {
		a.losses++
		a.failures, a.wantsTurn = 0, a.losses >= 2
		return parallel.Sleep(ctx, parallel.Backoff(a.losses, time.Millisecond, turnPoll))
	}
	if a.failures++; a.failures == maxFailures || !errors.Is(err, storage.ErrUnavailable) {
		return err
	}
	return parallel.Sleep(ctx, parallel.Backoff(a.failures, 200*time.Millisecond, 5*time.Second))
}
