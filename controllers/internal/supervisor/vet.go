package supervisor

import (
	"context"
	"errors"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const (
	// approvalLife lets the pods of one rollout share a verdict. A refusal is checked again sooner, to notice its fix.
	approvalLife = time.Minute
	refusalLife  = 10 * time.Second
	// failureLife keeps each waiting pod from asking a failing server for itself.
	failureLife = 3 * time.Second
)

type verdict struct {
	refusal lifecycle.Cause
	support nacos.MarkSupport
	err     error
}

var noMarks = lifecycle.Because(v1alpha1.ReasonMarksUnsupported,
	"Nothing is marked, because Supervise needs Nacos 2 or later, and this server is Nacos 1 or r-nacos. Upgrade it, or set spec.selfRegistration to Replace.")

// Vet returns why no mark may be written in a service, or no cause. An error means that Nacos did not say.
func (s *Supervisor) Vet(ctx context.Context, connection *server.Connection, service nacos.Service) (lifecycle.Cause, error) {
	client := connection.Client()
	namespace, err := s.verdictOn(connection, nacos.Service{Namespace: service.Namespace}, func() (verdict, error) {
		support, err := client.MarkSupport(ctx)
		if err == nil && support != nacos.NoMarks {
			_, err = client.Catalog(ctx, service.Namespace)
		}
		if errors.Is(err, nacos.ErrUnsupported) || (err == nil && support == nacos.NoMarks) {
			return verdict{refusal: noMarks}, nil
		}
		return verdict{support: support}, err
	})
	if err != nil || namespace.refusal.Present() {
		return namespace.refusal, err
	}
	own, err := s.verdictOn(connection, service, func() (verdict, error) {
		if err := client.MayWrite(ctx, service); err != nil || namespace.support != nacos.MarksEraseSettings {
			return verdict{}, err
		}
		if has, err := client.HasSettings(ctx, service); !has {
			return verdict{}, err
		}
		return verdict{refusal: lifecycle.Because(v1alpha1.ReasonServiceHasSettings,
			"Service %.200q is not marked, because it has a protectThreshold, metadata or a selector, which Nacos before 2.5 erases when a mark expires. "+
				"Upgrade Nacos, or remove those settings in its console.", service.Name)}, nil
	})
	return own.refusal, err
}

// verdictOn asks Nacos only if there is no recent answer.
func (s *Supervisor) verdictOn(connection *server.Connection, service nacos.Service, ask func() (verdict, error)) (verdict, error) {
	key := struct {
		server.Settings
		nacos.Service
	}{connection.Settings(), service}
	if known, found := s.verdicts.Get(key); found {
		return known.(verdict), known.(verdict).err
	}
	fresh, err := ask()
	if errors.Is(err, registrar.ErrUnauthorized) && !errors.Is(err, nacos.ErrNotNacos) {
		fresh, err = verdict{refusal: lifecycle.Because(v1alpha1.ReasonUnauthorized,
			"Nothing is marked, because Supervise needs a login that may read and write the whole Nacos namespace %s: %s.", service.Namespace, registrar.Cause(err))}, nil
	}
	switch {
	case errors.Is(err, registrar.ErrCanceled):
	case err != nil:
		connection.Recheck()
		s.verdicts.Set(key, verdict{err: err}, failureLife)
	case fresh.refusal.Present():
		s.verdicts.Set(key, fresh, refusalLife)
	default:
		s.verdicts.Set(key, fresh, approvalLife)
	}
	return fresh, err
}
