package main

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/test/bench/rig"
)

// The soak passes on zeros, which a blind consumer would report too.
func TestConsumerFindsGapsAndGhosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, service := nacostest.New(), rig.Service(0)
		client, err := nacos.NewClient(nacos.Config{URL: server.URL, Transport: server.Transport()})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		pod := func(name, ip, listedAs string) *rig.Pod {
			if listedAs != "" {
				server.Add(nacostest.Instance{Service: service, IP: ip, Port: 8080, Weight: 1, Healthy: true, Metadata: map[string]string{nacos.InstanceIDKey: listedAs}})
			}
			return &rig.Pod{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, Service: service.Name, IP: ip}
		}
		var truth roster
		truth.serving(pod("listed", "127.1.0.1", "listed-8080"))
		truth.serving(pod("missing", "127.1.0.2", ""))
		truth.serving(pod("heir", "127.1.0.3", "ancestor-8080"))
		truth.stopped(pod("lingering", "127.1.0.4", "lingering-8080"))
		truth.passing(pod("flapping", "127.1.0.5", ""))
		time.Sleep(2 * listLag)
		truth.serving(pod("new", "127.1.0.6", ""))

		c := &consumer{client: client, roster: &truth, services: 1, gaps: map[string]bool{}}
		ghosts, err := c.ghosts(t.Context())
		if err != nil || ghosts != 2 || !maps.Equal(c.gaps, map[string]bool{"missing": true}) || c.longestLinger != 2*listLag {
			t.Errorf("got %d ghosts, the gaps %v, a linger of %s and the error %v", ghosts, c.gaps, c.longestLinger, err)
		}
	})
}
