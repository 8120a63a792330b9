// Command install fills the cache of engines and servers ahead of a run, and
// prints the folder of the Python environment.
package main

import (
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/nilas-io/nilas/internal/testkit/tools"
)

func main() {
	var group errgroup.Group
	for _, tool := range []func() (string, error){tools.Python, tools.Kafka, tools.SparkJars, tools.Servers} {
		group.Go(func() error {
			_, err := tool()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
	python, _ := tools.Python()
	fmt.Println(python)
}
