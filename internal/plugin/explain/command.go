// Package explain answers why a pod is not in Nacos. It gathers facts, judges each link of the chain
// from those alone, and prints the result.
package explain

import (
	"github.com/spf13/cobra"

	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// NewCommand returns kubectl nacos explain.
func NewCommand(session *cli.Session) *cobra.Command {
	var format cli.Format
	cmd := &cobra.Command{
		Use:   "explain POD",
		Short: "Say why a pod is or is not in Nacos, and how to fix it",
		Long: `Walk the chain from the controller to what Nacos shows, mark every broken link, and print its fix.
What you may not read is shown as unknown. The exit code is 1 when the pod is not listed.`,
		Example: "  kubectl nacos explain orders-0 -n shop",
		Args:    cli.OnePod, ValidArgsFunction: session.CompleteOnePod,
	}
	format.AddFlag(cmd, cli.JSON, cli.YAML, cli.Wide)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pod, err := session.Pod(args[0])
		if err != nil {
			return err
		}
		f, err := gather(cmd.Context(), session, pod)
		if err != nil {
			return err
		}
		report := f.judge()
		if !format.Structured() {
			report.print(session.Out)
		} else if err := cli.Encode(session.Out, format, report); err != nil {
			return err
		}
		if !report.Listed {
			return cli.ErrNo
		}
		return nil
	}
	return cmd
}
