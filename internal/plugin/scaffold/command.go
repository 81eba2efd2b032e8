// Package scaffold writes a RegistrationPolicy for a workload.
package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

type options struct {
	port        string
	target      v1alpha1.NacosTarget
	recovery    v1alpha1.Recovery
	onLeaseLoss v1alpha1.LeaseLossAction
	format      cli.Format
}

// NewCommand returns kubectl nacos init.
func NewCommand(session *cli.Session) *cobra.Command {
	o := options{recovery: v1alpha1.RecoveryAutomatic, onLeaseLoss: v1alpha1.KeepServing, format: cli.YAML}
	cmd := &cobra.Command{
		Use:   "init deployment/NAME",
		Short: "Print a RegistrationPolicy for a Deployment, StatefulSet or DaemonSet",
		Long: `Print a RegistrationPolicy that selects a workload's pods. Nothing is changed in the cluster.
Unless you choose otherwise, it is made for production: a failure of Nacos makes no pod unready, and heals by itself.`,
		Example: `  kubectl nacos init deployment/orders | kubectl apply -f -
  kubectl nacos init statefulset/ledger --port grpc --recovery Manual --on-lease-loss MarkUnready`,
		ValidArgsFunction: completeWorkloads(session),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.port, "port", "", "The port to list, by name or number. Needed unless the workload declares exactly one.")
	flags.StringVar(&o.target.Service, "service", "", "The Nacos service. Defaults to the workload's name.")
	flags.StringVar(&o.target.Group, "group", "", "The Nacos group. Defaults to DEFAULT_GROUP.")
	flags.StringVar(&o.target.Namespace, "nacos-namespace", "", "The ID of the Nacos namespace. Defaults to public.")
	flags.StringVar(&o.target.Server, "nacos-server", "", "The NacosServer. Defaults to the one named default.")
	cli.AddChoice(cmd, &o.recovery, "recovery", "", "Who starts a new lifecycle after a lease ends.", v1alpha1.RecoveryAutomatic, v1alpha1.RecoveryManual)
	cli.AddChoice(cmd, &o.onLeaseLoss, "on-lease-loss", "", "What a failure of Nacos does to a ready pod.", v1alpha1.KeepServing, v1alpha1.MarkUnready)
	o.format.AddFlag(cmd, cli.JSON, cli.YAML)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, name, err := parseWorkload(strings.Join(args, "/"))
		if err = cmp.Or(err, o.validate()); err != nil {
			return err
		}
		w, err := readWorkload(cmd.Context(), session, kind, name)
		if err != nil {
			return err
		}
		policy, err := o.policyFor(w)
		if err != nil {
			return err
		}
		return cli.Encode(session.Out, o.format, policy)
	}
	return cmd
}

// The CRD's rules for names. They are checked here too, so that what is printed can be applied.
var (
	serviceName = regexp.MustCompile(`^[^\pZ\pC\p{Han}]{0,512}$`)
	groupName   = regexp.MustCompile(`^[\w:.-]{0,128}$`)
	namespaceID = regexp.MustCompile(`^[\w-]{0,64}$`)
)

func (o *options) validate() error {
	switch t := o.target; {
	case !serviceName.MatchString(t.Service) || strings.Contains(t.Service, "@@"):
		return errors.New("--service must have at most 512 characters, and no spaces, Chinese characters or @@ (use --group)")
	case !groupName.MatchString(t.Group):
		return errors.New("--group must have at most 128 letters, digits and _ : . -")
	case !namespaceID.MatchString(t.Namespace):
		return errors.New("--nacos-namespace must be an ID of at most 64 letters, digits and _ -")
	case t.Server != "" && len(validation.IsDNS1123Subdomain(t.Server)) > 0:
		return fmt.Errorf("--nacos-server is %.80q: give the name of a NacosServer, not its address", t.Server)
	default:
		return nil
	}
}

func (o *options) policyFor(w workload) (*v1alpha1.RegistrationPolicy, error) {
	port, err := choosePort(o.port, cli.Ports(&w.pod))
	if err != nil {
		return nil, err
	}
	target := o.target
	target.Service = cmp.Or(target.Service, w.name)
	// A policy's name becomes a label.
	name := strings.TrimRight(w.name[:min(len(w.name), validation.LabelValueMaxLength)], ".-")
	return &v1alpha1.RegistrationPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RegistrationPolicy"},
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name},
		Spec: v1alpha1.RegistrationPolicySpec{
			Selector: *w.selector,
			Recovery: o.recovery,
			Template: v1alpha1.RegistrationTemplate{
				Listing: v1alpha1.Listing{Endpoint: v1alpha1.Endpoint{Port: port}, Nacos: target, OnLeaseLoss: o.onLeaseLoss},
			},
		},
	}, nil
}
