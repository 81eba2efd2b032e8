package controllers

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/sharing"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/routes"
)

// publishingDelay gathers the edits of many policies into one write to Nacos.
const publishingDelay = time.Second

// routeSharing runs three controllers: one polls the routes in Nacos on every replica, one publishes ours,
// and one reports on each policy. They share no queue and no connection with the registrations.
type routeSharing struct {
	*controller
	reader    *sharing.Reader
	publisher *sharing.Publisher
	// The first two wake a controller for a server, and the third for a policy.
	polls, publications, reports trigger[ctrl.Request]
}

func (c *controller) setupRoutes(ctx context.Context, mgr ctrl.Manager, table *routes.Table) error {
	const places = 4
	r := &routeSharing{controller: c}
	r.reader = &sharing.Reader{
		Cache: c.client, Table: table, Installation: c.options.InstallationID,
		Pool:   &server.Pool{Secrets: c.servers.Secrets, OnProbe: r.probed},
		OnPoll: func(name string) { r.publications.add(request(key{Name: name})) },
	}
	r.publisher = &sharing.Publisher{
		Client: c.client, Reader: r.reader, Events: c.events, Fresh: c.lock.Fresh,
		OnOutcome: func(policy key) { r.reports.add(request(policy)) },
	}
	// The reader lists servers and reads Secrets as soon as it starts, which can be before any watch has.
	_, serversErr := mgr.GetCache().GetInformer(ctx, &v1alpha1.NacosServer{})
	_, secretsErr := mgr.GetCache().GetInformer(ctx, &corev1.Secret{})
	return errors.Join(serversErr, secretsErr,
		mgr.Add(r.reader),
		mgr.Add(manager.RunnableFunc(r.followTerms)),
		ctrl.NewControllerManagedBy(mgr).
			Named("routes-poll").
			For(&v1alpha1.NacosServer{}, builder.WithPredicates(specChanged)).
			Watches(&corev1.Secret{}, onChange(r.secretChanged)).
			WatchesRawSource(&r.polls).
			WithOptions(workersFor[ctrl.Request](places)).
			Complete(r.reader),
		ctrl.NewControllerManagedBy(mgr).
			Named("routes-publish").
			Watches(&v1alpha1.NacosServer{}, onChange(r.serverEdited), builder.WithPredicates(specChanged)).
			Watches(&v1alpha1.RegistrationPolicy{}, onChange(r.policyEdited), builder.WithPredicates(specChanged)).
			Watches(&corev1.Namespace{}, onChange(func(_, _ client.Object) { r.publishSoon() }), builder.WithPredicates(predicate.LabelChangedPredicate{})).
			WatchesRawSource(&r.publications).
			WithOptions(workersFor[ctrl.Request](places)).
			Complete(duringTerm(c, "routes-publish", r.publisher)),
		ctrl.NewControllerManagedBy(mgr).
			Named("routes-policy").
			WatchesRawSource(&r.reports).
			WithOptions(workersFor[ctrl.Request](1)).
			Complete(inTurns(1, &r.reports, namespaceOf, duringTerm(c, "routes-policy", reconcile.Func(r.publisher.ReconcilePolicy)))),
	)
}

// followTerms makes up for the work that was dropped between terms.
func (r *routeSharing) followTerms(ctx context.Context) error {
	var last *context.Context
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if term := r.term.Load(); term != last && r.publications.started() && r.reports.started() {
			if last != nil {
				r.publisher.Reset()
			}
			last = term
			r.publishSoon()
			r.reportOnPolicies()
		}
	}
}

func (r *routeSharing) probed(id server.ID, changed bool) {
	if changed {
		r.polls.add(request(key{Name: id.Name}))
	}
}

func (r *routeSharing) secretChanged(before, after client.Object) {
	if after == nil {
		after = before
	}
	for _, object := range r.allServers() {
		if object.Spec.Routes != nil && (object.Spec.Auth.SecretName() == after.GetName() || object.Spec.TLS.SecretName() == after.GetName()) {
			r.polls.add(request(key{Name: object.Name}))
		}
	}
}

// serverEdited wakes every server, because one may have held the place or the service that another waits for.
func (r *routeSharing) serverEdited(_, _ client.Object) {
	for _, object := range r.allServers() {
		if object.Spec.Routes != nil {
			r.polls.add(request(key{Name: object.Name}))
		}
	}
	r.reportOnPolicies()
}

func (r *routeSharing) policyEdited(before, after client.Object) {
	for _, side := range []client.Object{before, after} {
		if policy, present := side.(*v1alpha1.RegistrationPolicy); present && concernsRoutes(policy) {
			r.publishSoon()
			r.reports.add(request(client.ObjectKeyFromObject(policy)))
		}
	}
}

func (r *routeSharing) publishSoon() {
	for _, object := range r.allServers() {
		if object.Spec.Routes != nil || object.Status.Routes != nil {
			r.publications.addAfter(publishingDelay, request(key{Name: object.Name}))
		}
	}
}

func (r *routeSharing) reportOnPolicies() {
	for _, policy := range r.policies.All() {
		if concernsRoutes(policy) {
			r.reports.add(request(client.ObjectKeyFromObject(policy)))
		}
	}
}

func concernsRoutes(policy *v1alpha1.RegistrationPolicy) bool {
	return len(policy.Spec.Routes) > 0 || meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionRoutesPublished) != nil
}
