package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/naming_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
)

const requestsPerSecond = 50

// Every request has a connection of its own, because net/http retries on one that it has reused.
var providers = &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

type counts struct {
	Sent, Failed int
	// Reached counts the successes for each provider's IP.
	Reached map[string]int
}

type caller struct {
	nacos   naming_client.INamingClient
	service string

	// inFlight is read-locked by each request, so that a report can wait for those that have started.
	inFlight sync.RWMutex
	mu       sync.Mutex
	counts   counts
}

// call sends requests until SIGTERM. GET /counts reports them, and GET /listed/NAME a service's IPs.
func call(ctx context.Context, service string) error {
	nacos, err := connect()
	if err != nil {
		return err
	}
	// A stock client never lets go of a service's last instance, so it cannot show that one has gone.
	observer, err := connect(constant.WithUpdateCacheWhenEmpty(true))
	if err != nil {
		return err
	}
	c := &caller{nacos: nacos, service: service, counts: counts{Reached: map[string]int{}}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /counts", c.report)
	mux.HandleFunc("GET /listed/{service}", func(w http.ResponseWriter, r *http.Request) { list(w, observer, r.PathValue("service")) })
	if err := listen(mux); err != nil {
		return err
	}
	for tick := time.Tick(time.Second / requestsPerSecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			go c.send()
		}
	}
}

func (c *caller) send() {
	c.inFlight.RLock()
	defer c.inFlight.RUnlock()
	ip, err := c.request()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts.Sent++
	if err != nil {
		c.counts.Failed++
		log.Printf("request to %q failed: %v", ip, err)
		return
	}
	c.counts.Reached[ip]++
}

func (c *caller) request() (ip string, err error) {
	instance, err := c.nacos.SelectOneHealthyInstance(vo.SelectOneHealthInstanceParam{ServiceName: c.service})
	if err != nil {
		return "", err
	}
	response, err := providers.Get("http://" + net.JoinHostPort(instance.Ip, strconv.FormatUint(instance.Port, 10)))
	if err != nil {
		return instance.Ip, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return instance.Ip, errors.New(response.Status)
	}
	return instance.Ip, nil
}

func (c *caller) report(w http.ResponseWriter, _ *http.Request) {
	c.inFlight.Lock()
	defer c.inFlight.Unlock()
	_ = json.NewEncoder(w).Encode(c.counts) // The reader notices a reply that is cut short.
}

func list(w http.ResponseWriter, nacos naming_client.INamingClient, service string) {
	instances, err := nacos.SelectAllInstances(vo.SelectAllInstancesParam{ServiceName: service})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	for _, instance := range instances {
		fmt.Fprintln(w, instance.Ip)
	}
}
