//go:build interop

package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/nilas-io/nilas/internal/testkit"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
	"github.com/nilas-io/nilas/internal/testkit/tools"
	"github.com/nilas-io/nilas/snapshot"
)

// A server is a process that can be stopped and started again on its old data.
type server struct {
	t       *testing.T
	command func() *exec.Cmd
	address string
	log     *os.File
	process *Process
}

func serve(t *testing.T, port any, command func() *exec.Cmd) *server {
	s := &server{t: t, command: command, address: fmt.Sprint("127.0.0.1:", port), log: Must(os.Create(filepath.Join(t.TempDir(), "log")))}
	t.Cleanup(func() {
		if text := Must(os.ReadFile(s.log.Name())); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", s.address, text[max(len(text)-2000, 0):])
		}
	})
	s.start()
	return s
}

func (s *server) start() {
	command := s.command()
	command.Stdout, command.Stderr = s.log, s.log
	s.process = Start(s.t, command)
	Eventually(s.t, command.Path+" listens", func() bool {
		connection, err := net.Dial("tcp", s.address)
		return err == nil && connection.Close() == nil
	})
}

func mustRun(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
}

// startKafka starts one KRaft node.
func startKafka(t *testing.T) *server {
	port, command, err := tools.NewBroker(t.TempDir())
	Check(t, err)
	return serve(t, port, command)
}

// A seaweed is S3 and an Iceberg REST catalog, with a table bucket called lake
// and a plain one called files.
type seaweed struct {
	*server
	rest string
}

func startSeaweed(t *testing.T) seaweed {
	folder, p, weed := t.TempDir(), Must(tools.FreePorts(9)), filepath.Join(Must(tools.Servers()), "bin", "weed")
	identities := filepath.Join(folder, "s3.json")
	Check(t, os.WriteFile(identities, fmt.Appendf(nil, `{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List","Tagging"]}]}`,
		fakes3.Environment["AWS_ACCESS_KEY_ID"], fakes3.Environment["AWS_SECRET_ACCESS_KEY"]), 0o600))
	arguments := strings.Fields(fmt.Sprintf(`server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=100
		-volume.preStopSeconds=0 -master.electionTimeout=1s -s3 -s3.port=%d -s3.port.iceberg=%d -master.port=%d -master.port.grpc=%d
		-s3.port.grpc=%d -volume.port=%d -volume.port.grpc=%d -filer.port=%d -filer.port.grpc=%d`, p...))
	s := serve(t, p[0], func() *exec.Cmd {
		command := exec.Command(weed, append(arguments, "-dir="+folder, "-s3.config="+identities)...)
		command.Dir = folder
		return command
	})
	shell := exec.Command(weed, "shell", fmt.Sprintf("-master=127.0.0.1:%d.%d", p[2], p[3]), fmt.Sprintf("-filer=127.0.0.1:%d.%d", p[7], p[8]))
	shell.Stdin = strings.NewReader("s3tables.bucket -create -name lake -account 000000000000\ns3.bucket.create -name files\n")
	mustRun(t, shell)
	return seaweed{s, fmt.Sprint("http://127.0.0.1:", p[1])}
}

// config returns the way to a catalog whose tables' files are in this server.
func (s seaweed) config(catalog string) snapshot.Config {
	return snapshot.Config{Warehouse: "s3://files/warehouse", Catalog: catalog, Properties: map[string]string{"s3.endpoint": "http://" + s.address}}
}

func (s seaweed) restConfig() snapshot.Config {
	config := s.config(s.rest)
	config.Warehouse = "s3://lake"
	config.Properties["prefix"], config.Properties["rest.sigv4-enabled"], config.Properties["rest.signing-name"] = "lake", "true", "s3"
	return config
}

// startPostgres returns the address of a new server.
func startPostgres(t *testing.T) string {
	folder, port, bin := Must(os.MkdirTemp("", "nilas-postgres-")), Must(tools.FreePorts(1))[0], filepath.Join(Must(tools.Servers()), "bin")
	t.Cleanup(func() { Check(t, os.RemoveAll(folder)) })
	command := func(program string, arguments ...string) *exec.Cmd {
		c := exec.Command(filepath.Join(bin, program), append([]string{"-D", filepath.Join(folder, "data")}, arguments...)...)
		if c.Dir = folder; os.Geteuid() == 0 { // Postgres refuses to be root
			const nobody = 65534
			Check(t, os.Chown(folder, nobody, nobody))
			c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return c
	}
	mustRun(t, command("initdb", "--username=nilas", "--auth=trust", "--no-sync"))
	s := serve(t, port, func() *exec.Cmd { return command("postgres", "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", "") })
	t.Cleanup(func() { _ = s.process.Signal(syscall.SIGQUIT) })
	Eventually(t, "Postgres is ready", func() bool {
		return exec.Command(filepath.Join(bin, "pg_isready"), "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-U", "nilas").Run() == nil
	})
	return "postgres://nilas@" + s.address + "/postgres?sslmode=disable"
}

// startGlue returns the address of moto, which emulates Glue.
func startGlue(t *testing.T) string {
	port := Must(tools.FreePorts(1))[0]
	s := serve(t, port, func() *exec.Cmd {
		return exec.Command(filepath.Join(Must(tools.Python()), "bin", "python"), "-m", "moto.server", "--host", "127.0.0.1", "--port", fmt.Sprint(port))
	})
	return "http://" + s.address
}
