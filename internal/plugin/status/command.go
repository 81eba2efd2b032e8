// Package status sums up registrations by Nacos service, beside the health of the servers.
package status

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/liveness"
)

// NewCommand returns kubectl nacos status.
func NewCommand(session *cli.Session) *cobra.Command {
	var (
		scope  cli.Scope
		format cli.Format
		check  bool
	)
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Count the pods of each Nacos service, and show the servers' health",
		Example: "  kubectl nacos status -A\n  kubectl nacos status -l app=orders --check",
		Args:    cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	scope.AddFlags(cmd)
	format.AddFlag(cmd, cli.JSON, cli.YAML, cli.Wide)
	cmd.Flags().BoolVar(&check, "check", false, "Exit with 1 unless there are registrations, all are listed, no policy is unready or unprotected, and no server of theirs or the controller is down.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := read(cmd.Context(), session, &scope)
		if err != nil {
			return err
		}
		if !format.Structured() {
			report.print(session, scope.AllNamespaces, format == cli.Wide)
		} else if err := cli.Encode(session.Out, format, report); err != nil {
			return err
		}
		if check && !report.healthy() {
			return cli.ErrNo
		}
		return nil
	}
	return cmd
}

func read(ctx context.Context, session *cli.Session, scope *cli.Scope) (*Report, error) {
	registrations, err := scope.Listings(ctx, session)
	if err != nil {
		return nil, err
	}
	servers, err := session.Servers(ctx)
	hidden := apierrors.IsForbidden(err)
	if err != nil && !hidden {
		return nil, err
	}
	namespace, err := scope.Namespace(session)
	if err != nil {
		return nil, err
	}
	policies, err := session.Policies(ctx, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	report := summarise(registrations)
	if report.PolicyProblems, err = policyProblems(policies, scope, registrations); err != nil {
		return nil, err
	}
	for _, policy := range policies {
		if scope.Selector == "" && cli.Condition(policy.Status.Conditions, v1alpha1.ConditionProtected).Reason == v1alpha1.ReasonNoPods {
			report.IdlePolicies = append(report.IdlePolicies, policy.Namespace+"/"+policy.Name)
		}
	}
	if hidden {
		report.Servers = serversByHearsay(policies, registrations)
		report.Controller, err = liveness.Ask(ctx, session, cmp.Or(namespace, metav1.NamespaceDefault))
	} else {
		report.Servers = serversAsRead(servers, registrations)
		report.Controller, err = liveness.Check(ctx, session, servers)
	}
	return report, err
}
