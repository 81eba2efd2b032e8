package testenv

import (
	"net"
	"net/url"
	"testing"
)

func TestASimulatorKeepsItsPortAfterItsTest(t *testing.T) {
	var cluster Cluster
	var address *url.URL
	t.Run("an earlier test", func(t *testing.T) {
		var err error
		if address, err = url.Parse(cluster.StartSimulator(t).URL); err != nil {
			t.Fatal(err)
		}
	})
	defer cluster.closeSimulators()
	if listener, err := net.Listen("tcp", address.Host); err == nil {
		listener.Close()
		t.Errorf("a later test could listen at %s", address.Host)
	}
}
