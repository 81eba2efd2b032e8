package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// kinds has the words by which kubectl knows each kind of workload.
var kinds = map[string]string{
	"deployment": "Deployment", "deployments": "Deployment", "deploy": "Deployment",
	"statefulset": "StatefulSet", "statefulsets": "StatefulSet", "sts": "StatefulSet",
	"daemonset": "DaemonSet", "daemonsets": "DaemonSet", "ds": "DaemonSet",
}

// workload is what a policy needs of one.
type workload struct {
	namespace, name string
	selector        *metav1.LabelSelector
	pod             corev1.PodSpec
}

func kindOf(word string) string { return kinds[strings.TrimSuffix(strings.ToLower(word), ".apps")] }

func parseWorkload(arg string) (kind, name string, err error) {
	word, name, _ := strings.Cut(arg, "/")
	if kind = kindOf(word); kind == "" || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", "", errors.New("name one workload, as deployment/NAME, statefulset/NAME or daemonset/NAME")
	}
	return kind, name, nil
}

func readWorkload(ctx context.Context, session *cli.Session, kind, name string) (workload, error) {
	namespace, err := session.Namespace()
	if err != nil {
		return workload{}, err
	}
	switch kind {
	case "Deployment":
		var object appsv1.Deployment
		err := session.Get(ctx, namespace, name, &object)
		return workload{namespace, name, object.Spec.Selector, object.Spec.Template.Spec}, err
	case "StatefulSet":
		var object appsv1.StatefulSet
		err := session.Get(ctx, namespace, name, &object)
		return workload{namespace, name, object.Spec.Selector, object.Spec.Template.Spec}, err
	default:
		var object appsv1.DaemonSet
		err := session.Get(ctx, namespace, name, &object)
		return workload{namespace, name, object.Spec.Selector, object.Spec.Template.Spec}, err
	}
}

// choosePort takes the wanted port, else the only one. A number need not be declared.
func choosePort(wanted string, declared []corev1.ContainerPort) (intstr.IntOrString, error) {
	number, err := strconv.ParseUint(wanted, 10, 16)
	var tcp []string
	otherProtocol := false
	for _, port := range declared {
		word := cmp.Or(port.Name, strconv.Itoa(int(port.ContainerPort)))
		named := wanted == word || (err == nil && int32(number) == port.ContainerPort)
		switch {
		case port.Protocol != corev1.ProtocolTCP:
			otherProtocol = otherProtocol || named
		case named:
			return intstr.Parse(wanted), nil
		case !slices.Contains(tcp, word):
			tcp = append(tcp, word)
		}
	}
	switch choices := strings.Join(tcp, ", "); {
	case otherProtocol:
		return intstr.IntOrString{}, fmt.Errorf("port %s is not TCP: give another --port", wanted)
	case err == nil && number > 0:
		return intstr.FromInt32(int32(number)), nil
	case len(tcp) == 0:
		return intstr.IntOrString{}, errors.New("the workload declares no TCP port: give --port a number from 1 to 65535")
	case wanted != "":
		return intstr.IntOrString{}, fmt.Errorf("the workload has no port %.80q: give --port one of %s, or a number from 1 to 65535", wanted, choices)
	case len(tcp) > 1:
		return intstr.IntOrString{}, fmt.Errorf("the workload has several ports (%s): choose one with --port", choices)
	default:
		return intstr.Parse(tcp[0]), nil
	}
}

func completeWorkloads(session *cli.Session) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
		typed, _, slash := strings.Cut(word, "/")
		switch {
		case len(args) == 0 && !slash:
			offers, directive := cli.Offer(word, "daemonset/", "deployment/", "statefulset/")
			return offers, directive | cobra.ShellCompDirectiveNoSpace
		case len(args) > 0 || kindOf(typed) == "":
			return cli.Offer(word)
		}
		names := session.Candidates(cmd.Context(), appsv1.SchemeGroupVersion.WithKind(kindOf(typed)))
		for i := range names {
			names[i] = typed + "/" + names[i]
		}
		return cli.Offer(word, names...)
	}
}
