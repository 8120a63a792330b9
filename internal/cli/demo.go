package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/nilas-io/nilas/internal/demo"
	"github.com/nilas-io/nilas/snapshot"
)

func (a *app) demo() *cobra.Command {
	length := duration(18 * time.Second)
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch nilas keep a table of orders current, with nothing to set up",
		Long: `Start a Kafka broker inside this process, send it a stream of orders that are created, paid,
cancelled and refunded, some late, and keep a new table current from it. At the end, check
the table against a model of the orders.`,
		Example: "  nilas demo",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withCatalog(command.Context(), true, func(catalog *snapshot.Catalog) error {
				return demo.Run(command.Context(), demo.Options{
					Catalog: catalog, Length: time.Duration(length), Out: a.stdout, Redraw: isTerminal(a.stdout), Config: a.config,
				})
			})
		},
	}
	command.Flags().Var(&length, "duration", "how long to send orders for")
	return command
}
