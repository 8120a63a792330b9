package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nilas-io/nilas/internal/admin"
	"github.com/nilas-io/nilas/internal/scan"
	"github.com/nilas-io/nilas/snapshot"
)

// eachOrder reads the table as a batch job would.
func eachOrder(ctx context.Context, view *snapshot.View, visit func(order)) error {
	q, err := scan.NewQuery(view.Schema, []string{"order_id", "version", "amount", "status", "shop"}, "", false)
	if err != nil {
		return err
	}
	tasks, err := scan.Plan(ctx, view, q)
	if err != nil {
		return err
	}
	for b, err := range scan.Batches(ctx, view.Source, tasks, q) {
		if err != nil {
			return err
		}
		for c, i := b.Rows.Children, 0; i < b.Rows.Len(); i++ {
			visit(order{c[0].Words[i], c[1].Words[i], c[2].Words[i], string(c[3].Bytes(i)), string(c[4].Bytes(i))})
		}
		b.Release()
	}
	return nil
}

// watch shows each new snapshot until the end.
func (d *demo) watch(ctx context.Context, stop <-chan struct{}) error {
	var shown int64
	for last := false; !last; {
		select {
		case <-stop:
			last = true
		case <-time.After(200 * time.Millisecond):
		}
		if head := d.table.Head(); head != nil && head.ID() != shown && ctx.Err() == nil {
			if shown = head.ID(); !head.Settings.Provisional {
				if err := d.show(ctx, head); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *demo) show(ctx context.Context, head *snapshot.View) error {
	counts, totals := map[string]int{}, map[string]order{}
	if err := eachOrder(ctx, head, func(o order) {
		counts[o.status]++
		totals[o.status] = order{cents: totals[o.status].cents + o.cents}
	}); err != nil {
		return err
	}
	status, err := admin.StatusOf(ctx, head)
	if err != nil {
		return err
	}
	compactions := len(slices.DeleteFunc(admin.Snapshots(head), func(s admin.SnapshotInfo) bool { return *s.Reason != "compaction" }))
	lines := []string{fmt.Sprintf("events %7d   rows %6d   dead rows %5d   data files %2d   compactions %d",
		d.committed.Load(), status.Rows, status.DeadRows, status.DataFiles, compactions)}
	if d.Redraw {
		lines = append(lines, "")
		for _, name := range statuses {
			lines = append(lines, fmt.Sprintf("%-9s %6d orders  %12s  %s", name, counts[name], totals[name].amount(), strings.Repeat("█", counts[name]*40/int(max(status.Rows, 1)))))
		}
		lines[0] = strings.Repeat("\x1b[A", d.drawn) + "\x1b[J" + lines[0]
	}
	d.say("%s", strings.Join(lines, "\n"))
	d.drawn = len(lines)
	return nil
}

func (d *demo) check(ctx context.Context) (rows int, err error) {
	head, err := d.table.Refresh(ctx)
	if err != nil {
		return 0, err
	}
	missing, wrong := map[order]bool{}, 0
	for _, o := range d.shop.orders {
		if o.status != cancelled {
			missing[o] = true
		}
	}
	err = eachOrder(ctx, head, func(o order) {
		if rows++; !missing[o] {
			wrong++
		}
		delete(missing, o)
	})
	if err == nil && wrong+len(missing) > 0 {
		err = fmt.Errorf("table %s differs from the model: %d rows are wrong or repeated, and %d are missing", d.table.Name, wrong, len(missing))
	}
	return rows, err
}
