// Package kube holds the small pieces that the reconcilers share.
package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
)

// Cause is [lifecycle.Cause] under the name that released signatures have.
type Cause lifecycle.Cause

// Because builds a cause.
func Because(reason, format string, args ...any) Cause {
	return Cause(lifecycle.Because(reason, format, args...))
}

// Present reports whether there is a cause.
func (c Cause) Present() bool { return lifecycle.Cause(c).Present() }

// Condition states the cause as a condition.
func (c Cause) Condition(conditionType string, status metav1.ConditionStatus, generation int64) metav1.Condition {
	return lifecycle.Cause(c).Condition(conditionType, status, generation)
}

// Status turns a boolean into a condition's status.
func Status(ok bool) metav1.ConditionStatus {
	if ok {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}
