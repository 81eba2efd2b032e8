package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/testenv"
	"nacos-registrar.dev/nacos-registrar/internal/webhook"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// webhook times dry runs of a pod's creation, which by turns pass through our webhook and through one that changes nothing.
func (b *bench) webhook(ctx context.Context) error {
	const namespace, policies, samples = "crowded", 300, 500
	floor := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	defer floor.Close()
	address, addressErr := testenv.FreeAddress()
	authority, shareErr := shareCertificate(floor, b.results)
	if err := errors.Join(addressErr, shareErr, b.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})); err != nil {
		return err
	}
	if err := rig.Each(ctx, "policies", policies, 8, func(ctx context.Context, i int) error {
		return b.Client.Create(ctx, testenv.NewPolicy(namespace, "default", fmt.Sprint("application-", i), v1alpha1.RecoveryAutomatic))
	}); err != nil {
		return err
	}
	defer func() { _ = b.Client.DeleteAllOf(ctx, &v1alpha1.RegistrationPolicy{}, client.InNamespace(namespace)) }() // Any that stay only add load.
	replica, err := b.StartReplicaWith(ctx, "--webhook-bind-address", address, "--webhook-cert-dir", b.results)
	if err != nil {
		return err
	}
	defer replica.Kill()
	if err := errors.Join(b.Client.Create(ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "bench"},
		Webhooks:   []registrationv1.MutatingWebhook{hook("floor", floor.URL, authority), hook("ours", "https://"+address+webhook.Path, authority)},
	}), b.Writes.Settle(ctx)); err != nil {
		return err
	}

	took := map[string][]time.Duration{}
	for i := range 2 * samples {
		name, pod := []string{"floor", "ours"}[i%2], bystander(i, b.fleet.Node(i))
		pod.Namespace, pod.Labels["app"], pod.Labels[hookLabel] = namespace, fmt.Sprint("application-", i%policies), name
		began := time.Now()
		if err := b.Client.Create(ctx, pod, client.DryRunAll); err != nil {
			return err
		}
		if took[name] = append(took[name], time.Since(began)); (len(pod.Spec.ReadinessGates) > 0) != (name == "ours") {
			return fmt.Errorf("a pod that passed through %q has the gates %v", name, pod.Spec.ReadinessGates)
		}
	}
	b.report.Add(
		rig.Plain("A pod's admission among 300 policies, median", percentile(took["ours"], 50), "ms").Within(2, percentile(took["floor"], 50)),
		rig.Plain("A pod's admission among 300 policies, p99", percentile(took["ours"], 99), "ms").Within(2, percentile(took["floor"], 99)),
	)
	return nil
}

// hookLabel chooses a pod's webhook.
const hookLabel = "webhook"

func hook(name, url string, authority []byte) registrationv1.MutatingWebhook {
	return registrationv1.MutatingWebhook{
		Name: name + ".bench.invalid", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
		ClientConfig:   registrationv1.WebhookClientConfig{URL: &url, CABundle: authority},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{hookLabel: name}},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}
}

// shareCertificate writes a test server's certificate and key, which are public, where a manager can read them.
func shareCertificate(server *httptest.Server, dir string) ([]byte, error) {
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	return certificate, errors.Join(err,
		os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), certificate, 0o600),
		os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
