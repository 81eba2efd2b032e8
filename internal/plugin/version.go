package plugin

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/liveness"
	"nacos-registrar.dev/nacos-registrar/internal/version"
)

type versions struct {
	Plugin     string `json:"plugin"`
	Controller string `json:"controller,omitempty"`
}

func newVersionCommand(session *cli.Session) *cobra.Command {
	var (
		format     cli.Format
		clientOnly bool
	)
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of the plugin and of the controller",
		Args:  cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	format.AddFlag(cmd, cli.JSON, cli.YAML)
	cmd.Flags().BoolVar(&clientOnly, "client", false, "Print only the plugin's version, and contact no cluster.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		found, unknown := versions{Plugin: version.Version}, "unknown (no NacosServer has a status yet)"
		if !clientOnly {
			servers, listErr := session.Servers(cmd.Context())
			found.Controller = liveness.Info(servers).Version
			if err = listErr; apierrors.IsForbidden(err) {
				unknown = "unknown (you may not read NacosServers)"
				found.Controller, err = askForVersion(cmd.Context(), session)
			}
		}
		if format.Structured() {
			return cmp.Or(cli.Encode(session.Out, format, found), err)
		}
		session.Out.Linef("Plugin:     %s", found.Plugin)
		if !clientOnly && err == nil {
			session.Out.Linef("Controller: %s", cmp.Or(found.Controller, unknown))
		}
		return err
	}
	return cmd
}

func askForVersion(ctx context.Context, session *cli.Session) (string, error) {
	namespace, err := session.Namespace()
	if err != nil {
		return "", err
	}
	controller, err := liveness.Ask(ctx, session, namespace)
	return controller.Version, err
}
