package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// completionTimeout is as long as a shell may freeze for an unreachable cluster.
const completionTimeout = 5 * time.Second

// CompleteFlag says how to complete one of a command's flags.
func CompleteFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // The flag is misspelt.
	}
}

// Offer completes a word with those of the choices that it begins.
func Offer(word string, choices ...string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		return !strings.HasPrefix(choice, word) || Escape(choice) != choice
	}), cobra.ShellCompDirectiveNoFileComp
}

// Candidates returns the names of a kind's objects in the session's namespace. A shell has no use for errors.
func (s *Session) Candidates(ctx context.Context, kind schema.GroupVersionKind) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	namespace, err := s.Namespace()
	if err != nil {
		return nil
	}
	keys, _ := s.Names(ctx, kind, client.InNamespace(namespace))
	for _, key := range keys {
		names = append(names, key.Name)
	}
	return names
}

// CompletePods completes any number of pods.
func (s *Session) CompletePods(cmd *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return Offer(word, slices.DeleteFunc(s.Candidates(cmd.Context(), PodKind), func(name string) bool { return slices.Contains(args, name) })...)
}

// CompleteOnePod completes the argument of a command that takes one pod.
func (s *Session) CompleteOnePod(cmd *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return Offer(word)
	}
	return s.CompletePods(cmd, args, word)
}

func (s *Session) completeNamespaces(cmd *cobra.Command, _ []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return Offer(word, s.Candidates(cmd.Context(), corev1.SchemeGroupVersion.WithKind("Namespace"))...)
}

func (s *Session) completeContexts(_ *cobra.Command, _ []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
	config, _ := s.flags.ToRawKubeConfigLoader().RawConfig() // With no kubeconfig there is nothing to offer.
	return Offer(word, slices.Sorted(maps.Keys(config.Contexts))...)
}
