// Package recovery starts a new lifecycle for Terminated registrations, and follows them to the result.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

type options struct {
	cli.Scope
	cli.Waiting

	all    bool
	dryRun string
	format cli.Format
}

// NewCommand returns kubectl nacos recover.
func NewCommand(session *cli.Session) *cobra.Command {
	o := options{dryRun: "none"}
	cmd := &cobra.Command{
		Use:   "recover (POD... | -l SELECTOR | --all)",
		Short: "Start a new lifecycle for Terminated registrations",
		Long: `Start a new lifecycle for Terminated registrations, and wait until they are registered.
It also sends a refused edit again. Other registrations are not changed. The exit code is 1 when any of them is not registered in the end.`,
		Example: `  kubectl nacos recover orders-0
  kubectl nacos recover -l app=orders --dry-run
  kubectl nacos recover --all -A`,
		ValidArgsFunction: session.CompletePods,
		Args:              func(_ *cobra.Command, pods []string) error { return o.validate(pods) },
		RunE:              func(cmd *cobra.Command, pods []string) error { return o.run(cmd.Context(), session, pods) },
	}
	o.Scope.AddFlags(cmd)
	o.Waiting.AddFlags(cmd, 2*time.Minute)
	o.format.AddFlag(cmd, cli.JSON, cli.YAML, cli.Wide)
	cmd.Flags().BoolVar(&o.all, "all", false, "Recover every Terminated registration in the namespace, or with -A in the cluster.")
	cli.AddChoice(cmd, &o.dryRun, "dry-run", "", "Only show what would be recovered.", "client", "none")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "client"
	return cmd
}

func (o *options) validate(pods []string) error {
	ways := slices.DeleteFunc([]bool{len(pods) > 0, o.Selector != "", o.all}, func(given bool) bool { return !given })
	switch {
	case len(ways) != 1:
		return errors.New("say what to recover in one way: name pods, or give -l SELECTOR, or --all")
	case len(pods) > 0 && o.AllNamespaces:
		return errors.New("a pod's name needs its namespace: give -n instead of -A")
	default:
		return nil
	}
}

func (o *options) run(ctx context.Context, session *cli.Session, pods []string) error {
	selected, err := o.choose(ctx, session, pods)
	if err != nil {
		return err
	}
	report, dryRun := newReport(selected), o.dryRun != "none"
	if !dryRun && len(report.Registrations) > 0 {
		err = o.recover(ctx, session, report)
	}
	total := len(report.Registrations)
	if err != nil && report.count(Selected)+report.count(Refused) == total {
		return err
	}
	// A run that was cut short still says how far it got.
	if o.format.Structured() {
		err = cmp.Or(err, cli.Encode(session.Out, o.format, report))
	} else {
		report.print(session, dryRun, o.format == cli.Wide)
	}
	if report.count(Refused) > 0 || (o.Wait && !dryRun && report.count(Registered)+report.count(Gone) < total) {
		return cmp.Or(err, cli.ErrNo)
	}
	return err
}

func (o *options) recover(ctx context.Context, session *cli.Session, report *Report) error {
	progress := &progress{out: session.Err, total: len(report.Registrations), next: time.Now().Add(time.Second)}
	if err := start(ctx, session, report, progress); err != nil || !o.Wait {
		return err
	}
	namespace, err := o.Namespace(session)
	if err != nil {
		return err
	}
	_, err = cli.Poll(ctx, o.Timeout, func() (bool, error) { return follow(ctx, session, namespace, report, progress) })
	return err
}

// choose returns the registrations that the command line selects, in any phase.
func (o *options) choose(ctx context.Context, session *cli.Session, args []string) ([]*v1alpha1.InstanceRegistration, error) {
	named := sets.New[string]()
	for _, arg := range args {
		name, err := cli.PodName(arg)
		if err != nil {
			return nil, err
		}
		named.Insert(name)
	}
	selected, err := o.Registrations(ctx, session)
	if err != nil || len(named) == 0 {
		return selected, err
	}
	selected = slices.DeleteFunc(selected, func(r *v1alpha1.InstanceRegistration) bool { return !named.Has(r.Spec.Pod.Name) })
	for _, r := range selected {
		named.Delete(r.Spec.Pod.Name)
	}
	if len(named) > 0 {
		namespace, _ := session.Namespace() // It was just listed.
		pod := sets.List(named)[0]
		return nil, fmt.Errorf("no registration names pod %s/%s: see %s", namespace, pod, session.Kubectl(namespace, "nacos", "explain", pod))
	}
	return selected, nil
}
