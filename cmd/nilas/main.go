// Command nilas keeps an Apache Iceberg table current from Kafka, by primary key.
package main

import (
	"os"

	"github.com/nilas-io/nilas/internal/cli"
)

func main() { os.Exit(cli.Main()) }
