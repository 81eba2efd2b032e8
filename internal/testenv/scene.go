package testenv

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Scene is one test's corner of a cluster. Its methods fail the test instead of returning errors.
type Scene struct {
	T      testing.TB
	Client client.WithWatch
	// Name is that of the scene's namespace, of its NacosServer and of its Nacos service.
	Name string
}

// NewScene creates a namespace for a test.
func (c *Cluster) NewScene(tb testing.TB) *Scene {
	tb.Helper()
	s := &Scene{T: tb, Client: c.Client}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "scene-"}}
	s.Create(namespace)
	s.Name = namespace.Name
	return s
}

// Service is where the scene's registrations list.
func (s *Scene) Service() nacos.Service {
	return nacos.Service{Namespace: "public", Group: "DEFAULT_GROUP", Name: s.Name, Cluster: "DEFAULT"}
}

// Must fails the test on an error.
func (s *Scene) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Create stores an object.
func (s *Scene) Create(object client.Object) {
	s.T.Helper()
	s.Must(s.Client.Create(s.T.Context(), object))
}

// Delete deletes an object with no grace period.
func (s *Scene) Delete(object client.Object) {
	s.T.Helper()
	s.Must(s.Client.Delete(s.T.Context(), object, client.GracePeriodSeconds(0)))
}

// ForceDelete deletes an object and strips its finalizers.
func (s *Scene) ForceDelete(object client.Object) {
	s.T.Helper()
	s.Delete(object)
	s.Must(client.IgnoreNotFound(s.Client.Patch(s.T.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
}

// Patch applies a merge patch.
func (s *Scene) Patch(object client.Object, format string, args ...any) {
	s.T.Helper()
	s.Must(s.Client.Patch(s.T.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// Pod creates a gated pod that has yet to start, labelled for the scene's policy.
func (s *Scene) Pod(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	s.T.Helper()
	pod := NewPod(s.Name, name)
	pod.Labels = map[string]string{"app": s.Name}
	return create(s, pod, edits)
}

// ServingPod creates a pod whose containers are ready at ip.
func (s *Scene) ServingPod(name, ip string, edits ...func(*corev1.Pod)) *corev1.Pod {
	s.T.Helper()
	pod := s.Pod(name, edits...)
	s.Report(pod, ip, true)
	return pod
}

// Report plays the kubelet.
func (s *Scene) Report(pod *corev1.Pod, ip string, ready bool) {
	s.T.Helper()
	s.Must(ReportPod(s.T.Context(), s.Client, pod, ip, ready))
}

// Server creates the scene's NacosServer.
func (s *Scene) Server(url string, edits ...func(*v1alpha1.NacosServer)) *v1alpha1.NacosServer {
	s.T.Helper()
	return create(s, NewServer(s.Name, url), edits)
}

// Secret creates a Secret named after the scene and the suffix, and returns it with a reference to it.
func (s *Scene) Secret(namespace, suffix string, data map[string]string) (*corev1.Secret, *v1alpha1.SecretSource) {
	s.T.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.Name + suffix}, StringData: data}
	s.Create(secret)
	return secret, &v1alpha1.SecretSource{SecretRef: v1alpha1.SecretReference{Name: secret.Name}}
}

// Registration creates a registration of the pod that beats every second.
func (s *Scene) Registration(pod *corev1.Pod, edits ...func(*v1alpha1.InstanceRegistration)) *v1alpha1.InstanceRegistration {
	s.T.Helper()
	registration := NewRegistration(pod, s.Name, s.Name)
	registration.Spec.Lease.HeartbeatInterval = &metav1.Duration{Duration: time.Second}
	return create(s, registration, edits)
}

// Policy creates a policy for the scene's pods, whose registrations beat every second.
func (s *Scene) Policy(recovery v1alpha1.Recovery, edits ...func(*v1alpha1.RegistrationPolicy)) *v1alpha1.RegistrationPolicy {
	s.T.Helper()
	policy := NewPolicy(s.Name, s.Name, s.Name, recovery)
	policy.Spec.Template.Lease.HeartbeatInterval = &metav1.Duration{Duration: time.Second}
	return create(s, policy, edits)
}

func create[T client.Object](s *Scene, object T, edits []func(T)) T {
	s.T.Helper()
	for _, edit := range edits {
		edit(object)
	}
	s.Create(object)
	return object
}

// Await reads the object again and again until check is content with it.
func (s *Scene) Await(object client.Object, check func() error) {
	s.T.Helper()
	Eventually(s.T, func() error {
		if err := s.Client.Get(s.T.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		return check()
	})
}

// AwaitPhase waits for a phase and a reason of the Ready condition, as of the present spec, and returns its message.
func (s *Scene) AwaitPhase(registration *v1alpha1.InstanceRegistration, phase v1alpha1.Phase, reason string) string {
	s.T.Helper()
	message := s.AwaitCondition(registration, &registration.Status.Conditions, v1alpha1.ConditionReady, reason).Message
	if registration.Status.Phase != phase {
		s.T.Fatalf("%s has reason %s in phase %s, want phase %s", registration.Name, reason, registration.Status.Phase, phase)
	}
	return message
}

// AwaitRegistered waits for live leases.
func (s *Scene) AwaitRegistered(registrations ...*v1alpha1.InstanceRegistration) {
	s.T.Helper()
	for _, registration := range registrations {
		s.AwaitPhase(registration, v1alpha1.PhaseRegistered, v1alpha1.ReasonLeaseActive)
	}
}

// AwaitListed waits for a reason of the Listed condition.
func (s *Scene) AwaitListed(registration *v1alpha1.InstanceRegistration, reason string) metav1.Condition {
	s.T.Helper()
	return s.AwaitCondition(registration, &registration.Status.Conditions, v1alpha1.ConditionListed, reason)
}

// AwaitCondition waits until one of the object's conditions has a reason, as of its present spec.
func (s *Scene) AwaitCondition(object client.Object, conditions *[]metav1.Condition, conditionType, reason string) metav1.Condition {
	s.T.Helper()
	s.Await(object, func() error {
		if found := meta.FindStatusCondition(*conditions, conditionType); found == nil || found.Reason != reason || found.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("%s: condition %s is %v, want reason %s", object.GetName(), conditionType, found, reason)
		}
		return nil
	})
	return *meta.FindStatusCondition(*conditions, conditionType)
}

// AwaitGate waits until the pod's gate has a status, and returns its condition.
func (s *Scene) AwaitGate(pod *corev1.Pod, status corev1.ConditionStatus) corev1.PodCondition {
	s.T.Helper()
	s.Await(pod, func() error {
		if gate := Gate(pod); gate.Status != status {
			return fmt.Errorf("the gate of %s is %q (%s), want %s", pod.Name, gate.Status, gate.Reason, status)
		}
		return nil
	})
	return Gate(pod)
}

// AwaitGone waits until an object no longer exists.
func (s *Scene) AwaitGone(object client.Object) {
	s.T.Helper()
	Eventually(s.T, func() error {
		if err := s.Client.Get(s.T.Context(), client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s still exists, with finalizers %v", object.GetName(), object.GetFinalizers())
		}
		return nil
	})
}

// AwaitGenerated waits for the registration that a policy makes for a pod.
func (s *Scene) AwaitGenerated(policy *v1alpha1.RegistrationPolicy, pod *corev1.Pod) (found *v1alpha1.InstanceRegistration) {
	s.T.Helper()
	Eventually(s.T, func() error {
		for _, registration := range s.Registrations() {
			if registration.Policy() == policy.Name && registration.Spec.Pod.UID == pod.UID {
				found = &registration
				return nil
			}
		}
		return fmt.Errorf("policy %s has made no registration for %s", policy.Name, pod.Name)
	})
	return found
}

// Registrations returns the scene's registrations.
func (s *Scene) Registrations() []v1alpha1.InstanceRegistration {
	s.T.Helper()
	var list v1alpha1.InstanceRegistrationList
	s.Must(s.Client.List(s.T.Context(), &list, client.InNamespace(s.Name)))
	return list.Items
}

// Events returns the Events in the scene's namespace, and those on its NacosServer.
func (s *Scene) Events() []eventsv1.Event {
	s.T.Helper()
	var list eventsv1.EventList
	s.Must(s.Client.List(s.T.Context(), &list))
	return slices.DeleteFunc(list.Items, func(event eventsv1.Event) bool { return event.Namespace != s.Name && event.Regarding.Name != s.Name })
}

// AwaitEvent waits for an Event with a reason on an object of a kind.
func (s *Scene) AwaitEvent(kind, reason string) {
	s.T.Helper()
	Eventually(s.T, func() error {
		if !slices.ContainsFunc(s.Events(), func(event eventsv1.Event) bool { return event.Regarding.Kind == kind && event.Reason == reason }) {
			return fmt.Errorf("there is no Event %s on a %s", reason, kind)
		}
		return nil
	})
}

// RecordGate follows a pod from the version given. The returned function gives every later status of its
// gate, up to the pod's version at the time of the call.
func (s *Scene) RecordGate(pod *corev1.Pod) func() []corev1.ConditionStatus {
	s.T.Helper()
	watcher, err := s.Client.Watch(s.T.Context(), &corev1.PodList{}, client.InNamespace(pod.Namespace), client.MatchingFields{"metadata.name": pod.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pod.ResourceVersion}})
	s.Must(err)
	s.T.Cleanup(watcher.Stop)
	seen := pod.DeepCopy()
	var moves []corev1.ConditionStatus
	return func() []corev1.ConditionStatus {
		s.T.Helper()
		var latest corev1.Pod
		s.Must(s.Client.Get(s.T.Context(), client.ObjectKeyFromObject(seen), &latest))
		for seen.ResourceVersion != latest.ResourceVersion {
			next, ok := (<-watcher.ResultChan()).Object.(*corev1.Pod)
			if !ok {
				s.T.Fatalf("the watch of %s ended", seen.Name)
			}
			if Gate(next).Status != Gate(seen).Status {
				moves = append(moves, Gate(next).Status)
			}
			seen = next
		}
		return moves
	}
}

// WantText fails the test unless the text holds every part.
func (s *Scene) WantText(text string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.T.Errorf("%q lacks %q", text, part)
		}
	}
}
