// Package cli holds what the plugin's commands share: the way to the cluster, plain errors, safe output
// and completion.
package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/version"
)

// defaultRequestTimeout keeps a cluster that never answers from hanging a script.
const defaultRequestTimeout = 30 * time.Second

// Session is one run of the plugin.
type Session struct {
	// Out takes results, and Err progress and errors.
	Out, Err *Terminal
	// Client connects on first use, so that help and version --client need no kubeconfig.
	Client func() (client.Client, error)

	flags *genericclioptions.ConfigFlags
	host  string
}

// NewSession returns a session that writes to the streams.
func NewSession(streams genericiooptions.IOStreams) *Session {
	s := &Session{Out: NewTerminal(streams.Out), Err: NewTerminal(streams.ErrOut), flags: genericclioptions.NewConfigFlags(true)}
	s.flags.CacheDir, s.flags.Timeout = nil, new(defaultRequestTimeout.String())
	s.Client = sync.OnceValues(s.connect)
	return s
}

// AddFlags gives the root command kubectl's own flags.
func (s *Session) AddFlags(root *cobra.Command) {
	s.flags.AddFlags(root.PersistentFlags())
	CompleteFlag(root, "namespace", s.completeNamespaces)
	CompleteFlag(root, "context", s.completeContexts)
}

func (s *Session) connect() (client.Client, error) {
	config, err := s.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	s.host = config.Host
	// Commands bound their own concurrency, and a rate limit would make recovering a fleet take minutes.
	config.QPS, config.UserAgent = -1, "kubectl-nacos/"+version.Version
	config.WarningHandler = rest.NewWarningWriter(s.Err.writer, rest.WarningWriterOptions{Deduplicate: true})

	scheme := runtime.NewScheme()
	err = errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
	if err != nil {
		return nil, err
	}
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(served)
	otherKinds := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	mapper := meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{knownKinds(), otherKinds}}
	return client.New(config, client.Options{Scheme: scheme, Mapper: mapper})
}

// knownKinds saves the round trips of discovery.
func knownKinds() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"} {
		mapper.Add(appsv1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	mapper.Add(v1alpha1.GroupVersion.WithKind("NacosServer"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("InstanceRegistration"), meta.RESTScopeNamespace)
	mapper.Add(v1alpha1.GroupVersion.WithKind("RegistrationPolicy"), meta.RESTScopeNamespace)
	return mapper
}

// Namespace returns the namespace of the flag, else of the context.
func (s *Session) Namespace() (string, error) {
	namespace, _, err := s.flags.ToRawKubeConfigLoader().Namespace()
	if err == nil && len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", fmt.Errorf("%.80q is not the name of a namespace: correct --namespace", namespace)
	}
	return namespace, err
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Kubectl returns a command line that a user can paste, and that reaches the same cluster as this run.
// The namespace is "" for a command that needs none.
func (s *Session) Kubectl(namespace string, args ...string) string {
	words := append([]string{"kubectl"}, args...)
	for _, flag := range [][2]string{{"-n", namespace}, {"--context", *s.flags.Context}, {"--kubeconfig", *s.flags.KubeConfig}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	for i, word := range words {
		if !shellSafe.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
