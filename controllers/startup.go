package controllers

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// awaitAPI waits for the API server to answer. A manager cannot be made without it, and a replica that
// exited would be restarted with a backoff of up to five minutes. Meanwhile it serves the health address,
// so that the liveness probe does not end the wait.
func awaitAPI(ctx context.Context, config *rest.Config, healthAddress string, log logr.Logger) error {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	if healthAddress != "" && healthAddress != "0" {
		listener, err := net.Listen("tcp", healthAddress)
		if err != nil {
			return err
		}
		server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path != "/healthz" {
				http.Error(w, "waiting for the Kubernetes API", http.StatusServiceUnavailable)
			}
		})}
		go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
		defer listener.Close()    // The manager needs the address at once, even if Serve has yet to start.
		defer server.Close()
	}
	complaints := rate.Sometimes{Interval: time.Minute}
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		// A refusal is an answer too, and is reported by the step that it stops.
		if refusal, answered := errors.AsType[*apierrors.StatusError](err); err == nil || (answered && refusal.Status().Code < http.StatusTooManyRequests) {
			return true, nil
		}
		complaints.Do(func() { log.Error(err, "Waiting for the Kubernetes API") })
		return false, nil
	})
}
