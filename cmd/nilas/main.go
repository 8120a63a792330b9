// Command nilas keeps an Apache Iceberg table current from Kafka, by primary key.
package main

import "github.com/nilas-io/nilas/internal/cli"

func main() { cli.Main() }
