// Package tools installs the pinned engines and servers that the
// interoperability suite and the benchmarks run, into a cache. It needs python3,
// a JDK, mvn and micromamba on the PATH, and fails if one is missing.
package tools

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// Root returns the folder of the project's source.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Cache returns the folder that tools are installed in.
func Cache() string {
	if folder := os.Getenv("NILAS_TOOLS"); folder != "" {
		return folder
	}
	if os.Geteuid() == 0 { // Postgres runs as another user, who must be able to read it
		return "/var/cache/nilas-tools"
	}
	folder, _ := os.UserCacheDir()
	return filepath.Join(folder, "nilas-tools")
}

// install returns the folder of one version of a tool, running the commands
// that fill it unless they have all succeeded before.
func install(name, version string, commands func(folder string) [][]string) (string, error) {
	folder := filepath.Join(Cache(), fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(version))))
	done := filepath.Join(folder, ".installed")
	if _, err := os.Stat(done); err == nil {
		return folder, nil
	}
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(Cache(), 0o755)); err != nil {
		return "", err
	}
	for _, command := range commands(folder) {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("installing %s: %s: %w\n%s", name, strings.Join(command, " "), err, out)
		}
	}
	return folder, os.WriteFile(done, nil, 0o644)
}

func installFrom(name, pins string, commands func(folder, pins string) [][]string) (string, error) {
	pins = filepath.Join(Root(), pins)
	version, err := os.ReadFile(pins)
	if err != nil {
		return "", err
	}
	return install(name, string(version), func(folder string) [][]string { return commands(folder, pins) })
}

// Python returns a virtual environment with PySpark, PyIceberg, DuckDB, moto and the linters.
var Python = sync.OnceValues(func() (string, error) {
	return installFrom("python", "interop/python/requirements.txt", func(folder, pins string) [][]string {
		return [][]string{{"python3", "-m", "venv", folder}, {filepath.Join(folder, "bin", "pip"), "install", "--quiet", "-r", pins}}
	})
})

func jars(home, name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		return installFrom(name, home+"/java/"+name+".xml", func(folder, pins string) [][]string {
			return [][]string{{"mvn", "--batch-mode", "--quiet", "-f", pins, "dependency:copy-dependencies", "-DoutputDirectory=" + folder}}
		})
	})
}

// These return folders of jars.
var (
	Kafka     = jars("interop", "kafka")
	SparkJars = jars("interop", "spark")

	FlinkIceberg = jars("bench", "flink-iceberg")
	FlinkPaimon  = jars("bench", "flink-paimon")
	Connect      = jars("bench", "connect")
	SparkKafka   = jars("bench", "spark-kafka")
)

// Servers returns a folder whose bin has SeaweedFS and Postgres.
var Servers = sync.OnceValues(func() (string, error) {
	packages := []string{"seaweedfs=4.18", "postgresql=18.6"}
	return install("servers", strings.Join(packages, " "), func(folder string) [][]string {
		return [][]string{append([]string{"micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"}, packages...)}
	})
})

// Script returns the command that runs one of the project's Python scripts.
func Script(path string, arguments ...string) (*exec.Cmd, error) {
	environment, err := Python()
	if err != nil {
		return nil, err
	}
	command := exec.Command(filepath.Join(environment, "bin", "python"), append([]string{filepath.Join(Root(), path)}, arguments...)...)
	command.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH="+filepath.Join(Root(), "interop", "python"),
		"AWS_EC2_METADATA_DISABLED=true", "SPARK_LOCAL_IP=127.0.0.1", "TZ=UTC")
	return command, nil
}

// Build compiles nilas into a folder, and returns the program's path.
func Build(folder string) (string, error) {
	program := filepath.Join(folder, "nilas")
	command := exec.Command("go", "build", "-o", program, "./cmd/nilas")
	command.Dir, command.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building nilas: %w\n%s", err, out)
	}
	return program, nil
}
