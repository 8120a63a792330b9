package tools

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Java returns the command that runs a short-lived program, with the jars of some folders.
func Java(classPath []string, arguments ...string) *exec.Cmd {
	return exec.Command("java", append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g", "-cp", strings.Join(classPath, "/*:") + "/*"}, arguments...)...)
}

// FreePorts returns ports of the loopback interface that nobody is using.
func FreePorts(n int) (ports []any, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// NewBroker sets up one KRaft node in a folder. It returns the node's port, and
// what makes the command that starts it.
func NewBroker(folder string) (port any, command func() *exec.Cmd, err error) {
	jars, err := Kafka()
	if err != nil {
		return nil, nil, err
	}
	ports, err := FreePorts(2)
	if err != nil {
		return nil, nil, err
	}
	settings := filepath.Join(folder, "server.properties")
	if err := os.WriteFile(settings, fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:%[1]d,CONTROLLER://127.0.0.1:%[2]d
controller.quorum.voters=1@127.0.0.1:%[2]d
controller.listener.names=CONTROLLER
log.dirs=%[3]s/log
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.backoff.ms=200
`, ports[0], ports[1], folder), 0o600); err != nil {
		return nil, nil, err
	}
	if out, err := Java([]string{jars}, "kafka.tools.StorageTool", "format", "--cluster-id", "bmlsYXMtaW50ZXJvcC0wMQ", "--config", settings).CombinedOutput(); err != nil {
		return nil, nil, fmt.Errorf("setting up Kafka: %w\n%s", err, out)
	}
	return ports[0], func() *exec.Cmd { return Java([]string{jars}, "kafka.Kafka", settings) }, nil
}
