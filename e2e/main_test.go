package e2e

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nilas-io/nilas/internal/cli"
	"github.com/nilas-io/nilas/internal/testkit/fakes3"
)

// TestMain puts this program on the PATH as nilas.
func TestMain(m *testing.M) {
	for name, value := range fakes3.Environment {
		_ = os.Setenv(name, value)
	}
	_ = os.Unsetenv("NILAS_CATALOG")
	testscript.Main(m, map[string]func(){"nilas": func() { os.Exit(cli.Main()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		// exits CODE ARGUMENT... runs nilas, and wants that exit code.
		"exits": func(s *testscript.TestScript, _ bool, arguments []string) {
			if err := s.Exec("nilas", arguments[1:]...); err == nil || err.Error() != "exit status "+arguments[0] {
				s.Fatalf("got %v, want exit status %s", err, arguments[0])
			}
		},
	}})
}
