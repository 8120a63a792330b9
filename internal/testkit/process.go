package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/nilas-io/nilas/internal/testkit/model"
)

// A Process is a running program, which ends with the test at the latest.
type Process struct {
	*exec.Cmd
	// Wait returns its result, any number of times.
	Wait func() error
}

// Start starts a command.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	Check(t, command.Start())
	p := &Process{command, sync.OnceValue(command.Wait)}
	t.Cleanup(func() { _ = p.Signal(syscall.SIGKILL) })
	return p
}

// Signal sends a signal that ends the process, and waits for that.
func (p *Process) Signal(signal os.Signal) error {
	_ = p.Process.Signal(signal) // it may have ended
	return p.Wait()
}

// Command returns a command of the nilas on the PATH, for the lake's table.
func (l *Lake) Command(verb string, arguments ...string) *exec.Cmd {
	arguments = append([]string{verb, l.Name, "--warehouse", l.Config.Warehouse, "--catalog", l.Config.Catalog}, arguments...)
	for name, value := range l.Config.Properties {
		arguments = append(arguments, "--catalog-property", name+"="+value)
	}
	command := exec.Command("nilas", arguments...)
	command.Stderr = l.T.Output()
	return command
}

// Run runs a command that must work, with the given input, and returns the rows that it prints.
func (l *Lake) Run(input []model.Row, verb string, arguments ...string) []model.Row {
	l.T.Helper()
	command := l.Command(verb, arguments...)
	command.Stdin = bytes.NewReader(model.Lines(input...))
	out, err := command.Output()
	Check(l.T, err)
	return model.Parse(out)
}

// Flags returns those that name the topic.
func (t *Topic) Flags(more ...string) []string {
	return append([]string{"--brokers", t.Brokers[0], "--topic", t.Topic}, more...)
}
