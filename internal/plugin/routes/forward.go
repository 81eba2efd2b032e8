package routes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// findService returns the chart's Service for the watch stream, in the namespace that the servers' status names.
func findService(ctx context.Context, session *cli.Session) (types.NamespacedName, error) {
	servers, err := session.Servers(ctx)
	if err != nil {
		return types.NamespacedName{}, err
	}
	i := slices.IndexFunc(servers, func(server v1alpha1.NacosServer) bool { return server.Status.Controller.Namespace != "" })
	if i < 0 {
		return types.NamespacedName{}, errors.New("no NacosServer says where the controller runs: give --address")
	}
	namespace := servers[i].Status.Controller.Namespace
	services, err := session.Names(ctx, corev1.SchemeGroupVersion.WithKind("Service"), client.InNamespace(namespace),
		client.MatchingLabels{"app.kubernetes.io/name": "nacos-registrar", "app.kubernetes.io/component": "watch"})
	if err != nil {
		return types.NamespacedName{}, err
	}
	if len(services) == 0 {
		return types.NamespacedName{}, fmt.Errorf("namespace %s has no Service for the watch stream: set the chart value watch.enabled, or give --address", namespace)
	}
	return services[0], nil
}

// forward runs kubectl port-forward, which picks a ready pod and knows every way to reach it.
func forward(ctx context.Context, cmd *cobra.Command, service types.NamespacedName) (address string, stop func(), err error) {
	args := slices.Concat([]string{"port-forward"}, clusterFlags(cmd),
		[]string{"--namespace=" + service.Namespace, "--address=127.0.0.1", "service/" + service.Name, ":watch"})
	ctx, cancel := context.WithCancel(ctx)
	var complaints strings.Builder
	kubectl := exec.CommandContext(ctx, "kubectl", args...)
	kubectl.Stderr = &complaints
	output, err := kubectl.StdoutPipe()
	if err == nil {
		err = kubectl.Start()
	}
	if err != nil {
		cancel()
		return "", nil, fmt.Errorf("cannot run kubectl port-forward, so give --address: %w", err)
	}
	stop = func() {
		cancel()
		_ = kubectl.Wait() // It is killed.
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	if _, err := fmt.Sscanf(line, "Forwarding from %s", &address); err != nil {
		stop()
		return "", nil, fmt.Errorf("cannot forward a port to Service %s: %s", service, strings.Join(strings.Fields(complaints.String()), " "))
	}
	return address, stop, nil
}

// clusterFlags returns those of kubectl's own flags that were given, so that it reaches the same cluster as the same user.
func clusterFlags(cmd *cobra.Command) (args []string) {
	flags := cmd.InheritedFlags()
	for _, name := range []string{
		"kubeconfig", "context", "cluster", "server", "tls-server-name", "certificate-authority", "insecure-skip-tls-verify",
		"user", "token", "client-certificate", "client-key", "as", "as-uid",
	} {
		if flags.Changed(name) {
			args = append(args, "--"+name+"="+flags.Lookup(name).Value.String())
		}
	}
	groups, _ := flags.GetStringArray("as-group") // The session always defines it.
	for _, group := range groups {
		args = append(args, "--as-group="+group)
	}
	return args
}
