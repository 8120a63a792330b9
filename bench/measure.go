package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nilas-io/nilas/bench/orders"
	"github.com/nilas-io/nilas/internal/testkit/tools"
)

// A cost is what one piece of work took.
type cost struct {
	Wall, CPU time.Duration
	Peak      int64 // bytes resident
}

// A report is what a child prints: its own cost, without its start-up, and what it read.
type report struct {
	cost
	Totals orders.Totals
	// Median and P99 are those of single lookups.
	Median, P99 time.Duration
	// Stored is the size of the resulting table, and Scan how long Spark takes to read it.
	Stored int64
	Scan   time.Duration
}

func cpuOf(usage *syscall.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return cpuOf(&usage)
}

// timed returns the cost of a call in this process.
func timed(work func() error) (cost, error) {
	began, cpu := time.Now(), ownCPU()
	err := work()
	return cost{Wall: time.Since(began), CPU: ownCPU() - cpu}, err
}

// measure runs a command, and returns its whole cost and its output.
func measure(command *exec.Cmd) (cost, []byte, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	syscall.Sync() // so that no earlier writes compete
	began := time.Now()
	if err := command.Start(); err != nil {
		return cost{}, nil, err
	}
	peak := watchPeak(command.Process.Pid)
	if err := command.Wait(); err != nil {
		return cost{}, nil, fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	usage := command.ProcessState.SysUsage().(*syscall.Rusage)
	c := cost{Wall: time.Since(began), CPU: cpuOf(usage), Peak: <-peak}
	if runtime.GOOS != "linux" {
		c.Peak = usage.Maxrss
	}
	return c, stdout.Bytes(), nil
}

// watchPeak follows a process's own high-water mark until it ends. The one that
// Linux gives its parent starts from the parent's.
func watchPeak(pid int) <-chan int64 {
	result := make(chan int64, 1)
	go func() {
		var peak int64
		for bytes, running := peakOf(pid); running; bytes, running = peakOf(pid) {
			peak = bytes
			time.Sleep(20 * time.Millisecond)
		}
		result <- peak
	}()
	return result
}

func peakOf(pid int) (peak int64, running bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, running := bytes.Cut(status, []byte("VmHWM:"))
	_, _ = fmt.Sscan(string(rest), &peak)
	return peak << 10, running
}

// cpuOfProcess returns what a running process has taken so far, on Linux.
func cpuOfProcess(pid int) (cpu time.Duration) {
	const userTicks, tick = 13, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	for i, field := range strings.Fields(string(stat)) {
		if ticks, _ := strconv.Atoi(field); i == userTicks || i == userTicks+1 {
			cpu += time.Duration(ticks) * tick
		}
	}
	return cpu
}

func cores() int { return runtime.NumCPU() }

// ask runs a command that reports on itself.
func ask(command *exec.Cmd) (r report, err error) {
	whole, out, err := measure(command)
	if err == nil {
		err = json.Unmarshal(out, &r)
	}
	r.Peak = whole.Peak
	return r, err
}

func askPeer(arguments ...string) (report, error) {
	command, err := tools.Script("bench/peers.py", arguments...)
	if err != nil {
		return report{}, err
	}
	return ask(command)
}

// A contender is one way to do a scenario's work.
type contender struct {
	name string
	run  func() (report, error)
}

// race runs the contenders in turn, round after round, so that any drift of the
// machine touches them alike. It prints and returns each one's medians.
func (b *bench) race(unit string, count int64, contenders ...contender) ([]report, error) {
	all := make([][]report, len(contenders))
	for range b.runs {
		for i, c := range contenders {
			r, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			all[i] = append(all[i], r)
		}
	}
	medians := make([]report, len(all))
	for i, runs := range all {
		m := &medians[i]
		m.Wall, m.CPU = median(runs, func(r report) time.Duration { return r.Wall }), median(runs, func(r report) time.Duration { return r.CPU })
		m.Median, m.P99 = median(runs, func(r report) time.Duration { return r.Median }), median(runs, func(r report) time.Duration { return r.P99 })
		if m.Peak = median(runs, func(r report) int64 { return r.Peak }); m.Median > 0 {
			fmt.Printf("%-44s median %10s   p99 %10s\n", contenders[i].name, m.Median.Round(time.Microsecond), m.P99.Round(time.Microsecond))
			continue
		}
		slices.SortFunc(runs, func(a, b report) int { return cmp.Compare(a.Wall, b.Wall) })
		fmt.Printf("%-44s %10.0f %ss/s   %5d ns CPU/%s   %5d MB peak   %.2f s (%.2f to %.2f)", contenders[i].name, float64(count)/m.Wall.Seconds(), unit,
			m.CPU.Nanoseconds()/count, unit, m.Peak>>20, m.Wall.Seconds(), runs[0].Wall.Seconds(), runs[len(runs)-1].Wall.Seconds())
		if m.Stored = median(runs, func(r report) int64 { return r.Stored }); m.Stored > 0 {
			fmt.Printf("   %d MB stored", m.Stored>>20)
		}
		if m.Scan = median(runs, func(r report) time.Duration { return r.Scan }); m.Scan > 0 {
			fmt.Printf(", which Spark scans in %.1f s", m.Scan.Seconds())
		}
		fmt.Println()
	}
	return medians, nil
}

func median[T any, V cmp.Ordered](all []T, of func(T) V) V {
	values := make([]V, len(all))
	for i, x := range all {
		values[i] = of(x)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func ratio[T ~int64](what string, a, b T) { fmt.Printf("  %s: %.2f\n", what, float64(a)/float64(b)) }
