package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/controllers/ledger"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// withdrawAll removes the entries that status names, and those that only a list of the ledger's services
// shows, and undoes our marks. Failing to remove an ephemeral entry is no error, since it expires.
func (j *Job) withdrawAll(ctx context.Context, registrations []v1alpha1.InstanceRegistration) error {
	pool := &server.Pool{Secrets: server.Secrets{Reader: j.Client, Namespace: j.Namespace}, OnProbe: func(server.ID, bool) {}}
	defer pool.Close()
	var servers v1alpha1.NacosServerList
	if err := j.Client.List(ctx, &servers); err != nil {
		return err
	}
	connector := server.Connector{Cache: j.Client, Pool: pool, OnConnect: func(string) {}}
	for i := range servers.Items {
		if _, err := connector.Reconcile(ctx, types.NamespacedName{Name: servers.Items[i].Name}); err != nil {
			return err
		}
	}
	record := &ledger.Ledger{Live: j.Client, Namespace: j.Namespace, Servers: pool, OnFound: func(server.Service) {}}
	_, err := record.Load(ctx)
	errs := []error{err, j.undoMarks(ctx, pool, servers.Items)}

	persistent := record.Services()
	stored, suspects := map[server.Service][]*lease.Entry{}, map[server.Service][]*lease.Entry{}
	for i := range registrations {
		object := &registrations[i]
		plan := lifecycle.Plan{AutoRecover: object.Policy() != ""} // Its policy may be gone by now.
		if entry := lease.StoredEntry(object); entry != nil {
			stored[entry.Service] = append(stored[entry.Service], entry)
			persistent[entry.Service] = persistent[entry.Service] || entry.Persistent
		} else if entry := lease.LastEntry(object); entry != nil && lifecycle.MayHaveRegistered(object, plan) {
			suspects[entry.Service] = append(suspects[entry.Service], entry)
		}
	}
	checked := map[server.ID]error{}
	for service := range persistent {
		if _, done := checked[service.Server]; !done {
			checked[service.Server] = check(ctx, pool, service.Server)
		}
		err := checked[service.Server]
		if err == nil {
			err = j.withdrawService(ctx, pool.Get(service.Server).Client(), service, stored[service], suspects[service])
		}
		if err != nil && persistent[service] {
			errs = append(errs, fmt.Errorf("persistent instances may be left in service %q at %s: %s; run the clean-up again when Nacos answers",
				service.Name, service.Server.URL, registrar.Cause(err)))
		} else if err != nil {
			j.Log.Info("Ephemeral instances are left to expire", "service", service.Name, "cause", registrar.Cause(err))
		}
	}
	return errors.Join(errs...)
}

// check saves waiting for one time-out after another from a server that is down.
func check(ctx context.Context, pool *server.Pool, id server.ID) error {
	if pool.Get(id) == nil {
		if _, err := pool.Connect(ctx, server.Settings{ID: id}); err != nil {
			return err
		}
	}
	_, err := pool.Get(id).Client().Check(ctx)
	return err
}

// withdrawService takes the suspects, which may never have been sent, only where no list can ever
// tell. Another's entry may be at such an address, so a list that merely failed is left to the next attempt.
func (j *Job) withdrawService(ctx context.Context, client *nacos.Client, service server.Service, stored, suspects []*lease.Entry) error {
	entries := map[lease.Location]*lease.Entry{}
	shown, listErr := client.List(ctx, service.Service)
	for _, entry := range shown {
		if at, ok := lease.LocationOf(entry); ok && entry.Metadata[nacos.InstallationKey] == j.InstallationID {
			entries[at] = &lease.Entry{Service: service, Address: at.Address, Bracketed: at.Bracketed, Persistent: !entry.Ephemeral}
		}
	}
	if errors.Is(listErr, registrar.ErrUnauthorized) {
		stored = slices.Concat(suspects, stored)
	}
	for _, entry := range stored {
		entries[entry.Location()] = entry
	}
	return errors.Join(listErr, each(slices.Collect(maps.Values(entries)), func(entry *lease.Entry) error {
		return entry.Withdraw(ctx, client, nil)
	}))
}
