package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// neighbour times new pods of the fleet while another namespace puts 40 policies over 40 pods. It comes last,
// since it leaves that namespace's registrations behind.
func (b *bench) neighbour(ctx context.Context) error {
	const noisy, size, samples = "noisy", 40, 5
	if err := b.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: noisy}}); err != nil {
		return err
	}
	if err := rig.Each(ctx, "noisy pods", size, 8, func(ctx context.Context, i int) error {
		pod := testenv.NewPod(noisy, fmt.Sprint("pod-", i))
		pod.Labels = map[string]string{"app": noisy}
		return errors.Join(b.Client.Create(ctx, pod), testenv.ReportPod(ctx, b.Client, pod, fmt.Sprint("127.250.0.", i+1), true))
	}); err != nil {
		return err
	}
	if err := rig.Each(ctx, "noisy policies", size, 8, func(ctx context.Context, i int) error {
		policy := testenv.NewPolicy(noisy, "default", fmt.Sprint("noisy-", i), v1alpha1.RecoveryAutomatic)
		policy.Spec.Selector.MatchLabels["app"] = noisy
		return b.Client.Create(ctx, policy)
	}); err != nil {
		return err
	}
	var longest time.Duration
	for i := range samples {
		began, pod := time.Now(), b.fleet.NewPod(i)
		if err := b.fleet.Start(ctx, pod); err != nil {
			return err
		}
		seen := b.fleet.Seen(pod)
		log.Printf("  ready after %s, and an open gate after %s", seen.ReadyAt.Sub(began).Round(time.Millisecond), seen.GateAt.Sub(began).Round(time.Millisecond))
		longest = max(longest, seen.GateAt.Sub(began))
	}
	b.report.Add(rig.Plain("A new pod's gate beside a noisy namespace, longest of 5", longest.Seconds(), "s").AtMost(2))
	return nil
}
