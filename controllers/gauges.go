package controllers

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
)

func (c *controller) updateGauges() {
	counts := c.keeper.Counts()
	for _, object := range c.allServers() {
		if _, present := counts[object.Name]; !present {
			counts[object.Name] = lease.Count{}
		}
	}
	for name := range c.gauged {
		if _, present := counts[name]; !present {
			metrics.Registrations.DeletePartialMatch(map[string]string{"server": name})
			metrics.ListingProblems.DeleteLabelValues(name)
			metrics.Blocked.DeleteLabelValues(name)
			metrics.Outdated.DeleteLabelValues(name)
		}
	}
	for name, count := range counts {
		for _, phase := range []v1alpha1.Phase{v1alpha1.PhaseWaiting, v1alpha1.PhaseRegistered, v1alpha1.PhaseTerminated} {
			metrics.Registrations.WithLabelValues(name, string(phase)).Set(float64(count.Phases[phase]))
		}
		metrics.ListingProblems.WithLabelValues(name).Set(float64(count.Unlisted))
		metrics.Blocked.WithLabelValues(name).Set(float64(count.Blocked))
		metrics.Outdated.WithLabelValues(name).Set(float64(count.Outdated))
	}
	c.gauged = counts
	unprotected := map[string]int{}
	for _, policy := range c.policies.All() {
		if protected := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionProtected); protected != nil && protected.Status == metav1.ConditionFalse {
			unprotected[protected.Reason]++
		}
	}
	for _, reason := range v1alpha1.UnprotectedReasons() {
		metrics.Unprotected.WithLabelValues(reason).Set(float64(unprotected[reason]))
	}
	metrics.SetBool(metrics.StaticForNodes, c.nodes.MostLookLost())
}

// clearGauges leaves the figures to the new leader, so that a sum over replicas counts nothing twice.
func clearGauges() {
	metrics.Registrations.Reset()
	metrics.ListingProblems.Reset()
	metrics.ServerUp.Reset()
	metrics.StaticForNodes.Set(0)
	metrics.Blocked.Reset()
	metrics.Outdated.Reset()
	metrics.Unprotected.Reset()
}
