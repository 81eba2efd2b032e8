package controllers

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/nodes"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
)

// This file says which change calls for which work. Each handler takes an object before and after;
// before is nil for a creation, and after for a deletion.

// collectorsTurn is the time that Kubernetes' garbage collector gets to delete a dead pod's generated
// registrations. Where there is none, as in envtest, we then do.
const collectorsTurn = 5 * time.Second

func either[T any](before, after *T) *T {
	if after != nil {
		return after
	}
	return before
}

func (c *controller) leading() bool { return c.term.Load() != nil }

func (c *controller) podChanged(before, after *pods.Pod) {
	samePod := before != nil && after != nil && before.UID == after.UID
	if samePod && before.Facts == after.Facts {
		return
	}
	for _, change := range c.nodes.MovePod(before, after) {
		c.censusChanged(change)
	}
	policies := c.policies.MovePod(before, after)
	if !c.leading() {
		return
	}

	pod := either(before, after)
	registrations := c.registrationsOf(pod.Key())
	for i := range registrations {
		c.plans.addFirst(client.ObjectKeyFromObject(&registrations[i]))
	}
	if after != nil && after.Gated && (!samePod || before.LabelSet != after.LabelSet || before.GateOpen != after.GateOpen || before.GateReason != after.GateReason) {
		c.gates.add(pod.Key())
	}
	if len(policies)+len(registrations) == 0 {
		return
	}
	switch {
	case after == nil:
		c.generation.addAfter(collectorsTurn, pod.Key())
	case !samePod || before.LabelSet != after.LabelSet || before.AnnotationSet != after.AnnotationSet || before.Node != after.Node || before.HasIP() != after.HasIP():
		c.generation.add(pod.Key())
	}
	for _, policy := range policies {
		c.recount(policy)
	}
}

func (c *controller) registrationChanged(before, after *v1alpha1.InstanceRegistration) {
	if after != nil {
		c.generator.Saw(after)
	}
	if !c.leading() {
		return
	}
	object := either(before, after)
	c.plans.add(client.ObjectKeyFromObject(object))
	c.podsRegistrationChanged(object, before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation)
	// After a missed deletion, the same name can stand for a registration of another pod.
	if before != nil && before.Spec.Pod.Name != object.Spec.Pod.Name {
		c.podsRegistrationChanged(before, true)
	}
}

func (c *controller) podsRegistrationChanged(registration *v1alpha1.InstanceRegistration, inSpec bool) {
	podKey := kube.PodOf(registration)
	pod := c.pods.Get(podKey)
	if pod != nil && pod.Gated {
		c.gates.add(podKey)
	}
	if inSpec {
		c.generation.add(podKey)
	}
	for _, policy := range c.policies.Selecting(pod) {
		c.recount(client.ObjectKeyFromObject(policy))
	}
}

func (c *controller) policyChanged(before, after *v1alpha1.RegistrationPolicy) {
	policy := client.ObjectKeyFromObject(either(before, after))
	affected := c.policies.SetPolicy(policy, after)
	if !c.leading() {
		return
	}
	if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation {
		c.recount(policy)
		return
	}
	c.policyStatuses.addAfter(countingDelay/4, policy)
	for _, pod := range affected {
		c.generation.add(pod)
		c.gates.add(pod)
	}
	// These are not all among the pods above: a policy with an invalid selector keeps registrations.
	for _, registration := range c.allRegistrations(client.InNamespace(policy.Namespace), client.MatchingLabels{v1alpha1.PolicyLabel: policy.Name}) {
		c.plans.add(client.ObjectKeyFromObject(&registration))
		c.generation.add(kube.PodOf(&registration))
		c.gates.add(kube.PodOf(&registration))
	}
}

func (c *controller) serverChanged(before, after *v1alpha1.NacosServer) {
	name := either(before, after).Name
	c.serverStatuses.add(key{Name: name})
	if !c.leading() || (before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation) {
		return
	}
	c.connections.add(key{Name: name})
	for _, registration := range c.allRegistrations() {
		if registration.Spec.Nacos.Server == name {
			c.plans.add(client.ObjectKeyFromObject(&registration))
		}
	}
	c.recountAll()
}

func (c *controller) secretChanged(before, after *corev1.Secret) {
	name := either(before, after).Name
	for _, connection := range c.servers.All() {
		if settings := connection.Settings(); settings.AuthSecret == name || settings.TLSSecret == name {
			c.connections.add(key{Name: settings.Name})
		}
	}
	// A connection that is being opened may just have missed the Secret.
	for _, object := range c.allServers() {
		if object.Spec.Auth.SecretName() == name || object.Spec.TLS.SecretName() == name {
			c.connections.add(key{Name: object.Name})
		}
	}
}

func (c *controller) namespaceChanged(before, after *corev1.Namespace) {
	if c.leading() && after != nil && (before == nil || !maps.Equal(before.Labels, after.Labels)) {
		c.replan(c.allRegistrations(client.InNamespace(after.Name)))
	}
}

func (c *controller) nodeChanged(before, after *corev1.Node) {
	name := either(before, after).Name
	c.censusChanged(c.nodes.SetNode(name, after))
	if !c.leading() || after == nil || (before != nil && maps.Equal(before.Labels, after.Labels)) {
		return
	}
	for _, pod := range c.pods.OnNode(name) {
		if len(c.policies.Selecting(pod)) > 0 {
			c.generation.add(pod.Key())
		}
	}
}

func (c *controller) censusChanged(change nodes.Change) {
	switch {
	case !c.leading():
	case change.Majority:
		c.reportCensus()
		c.replan(c.allRegistrations())
	case change.Node != "":
		for _, pod := range c.pods.OnNode(change.Node) {
			c.replan(c.registrationsOf(pod.Key()))
		}
	}
}

func (c *controller) reportCensus() {
	static := c.nodes.MostLookLost()
	metrics.SetBool(metrics.StaticForNodes, static)
	eventType, reason, note := corev1.EventTypeNormal, v1alpha1.EventNodesRecovered, "Most nodes report again, so the pods of any that is still lost are unlisted."
	if static {
		eventType, reason, note = corev1.EventTypeWarning, v1alpha1.EventMostNodesLost,
			"Over half of the nodes look lost, which is likelier a fault of the control plane. Their pods stay listed; deleted pods are still unlisted."
	}
	c.log.Info(note)
	for _, object := range c.allServers() {
		c.serverEvent(object.Name, eventType, reason, "%s", note)
	}
}

func (c *controller) replan(registrations []v1alpha1.InstanceRegistration) {
	for i := range registrations {
		c.plans.add(client.ObjectKeyFromObject(&registrations[i]))
	}
}

// The three readers below fail only while the cache starts or stops, when there is no term to miss work in.

func (c *controller) registrationsOf(pod key) []v1alpha1.InstanceRegistration {
	registrations, _ := kube.RegistrationsOf(context.Background(), c.client, pod)
	return registrations
}

func (c *controller) allRegistrations(filters ...client.ListOption) []v1alpha1.InstanceRegistration {
	var list v1alpha1.InstanceRegistrationList
	_ = c.client.List(context.Background(), &list, filters...)
	return list.Items
}

func (c *controller) allServers() []v1alpha1.NacosServer {
	var list v1alpha1.NacosServerList
	if c.leading() {
		_ = c.client.List(context.Background(), &list)
	}
	return list.Items
}
