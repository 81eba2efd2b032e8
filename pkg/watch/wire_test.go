package watch_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// golden holds each message twice: by field name, and as bytes worked out from Aether's field
// numbers. Never paste the encoder's output here. A field starts with 8 × number + wire type, where
// 0 is a varint and 2 is a length and that many bytes. "a" is 61. A map entry is {1 key, 2 value}.
var golden = map[protoreflect.FullName]struct{ text, bytes string }{
	"aether.registrar.v1.RegisterEndpointRequest": {
		`service_name: "a" protocol: PROTOCOL_TCP endpoint {ip: "b"}`,
		"0a0161 1002 1a03 0a0162"},
	"aether.registrar.v1.RegisterEndpointResponse": {},
	"aether.registrar.v1.UnregisterEndpointRequest": {
		`service_name: "a" ips: ["b", "c"]`,
		"0a0161 120162 120163"},
	"aether.registrar.v1.UnregisterEndpointResponse": {},
	"aether.registrar.v1.WatchEndpointsRequest": {
		`cluster_name: "a" node_name: "b" last_version: "c" filter {} instance: "d" partial_resume {version: "e"}`,
		"0a0161 120162 1a0163 2200 2a0164 3203 0a0165"},
	"aether.registrar.v1.ServiceFilter": {
		`services: ["a", "b"]`,
		"0a0161 0a0162"},
	"aether.registrar.v1.PartialResume": {
		`version: "a" services: ["b", "c"]`,
		"0a0161 120162 120163"},
	"aether.registrar.v1.WatchEndpointsResponse": {
		`type: EVENT_TYPE_ENDPOINT_UPDATED service_name: "a" protocol: PROTOCOL_HTTP endpoint {ip: "b"} version: "c" extended: true`,
		"0804 120161 1801 2203 0a0162 2a0163 3001"},
	"aether.registrar.v1.ListAllEndpointsRequest": {
		`protocol: PROTOCOL_UDP`,
		"0803"},
	"aether.registrar.v1.ListAllEndpointsResponse": {
		`services {key: "a" value {endpoints {ip: "b"}}} version: "c"`,
		"0a0a 0a0161 1205 0a03 0a0162 120163"},
	"aether.registrar.v1.ServiceEndpoints": {
		`endpoints {ip: "a"} endpoints {ip: "b"}`,
		"0a03 0a0161 0a03 0a0162"},
	"aether.registrar.v1.ListAllConfigRequest": {},
	"aether.registrar.v1.ListAllConfigResponse": {
		`projections {service: "a"}`,
		"0a03 0a0161"},

	// 8080 is 63 × 128 + 16, so 90 3f. 1024 is 8 × 128, so 80 08. Ports are packed.
	"aether.registry.v1.ServiceEndpoint": {
		`ip: "a" cluster_name: "b" port: 8080 weight: 1024 locality {region: "c"} metadata {key: "d" value: "e"}
		container_metadata {container_id: "f"} kubernetes_metadata {namespace: "g"} health: HEALTH_DRAINING
		health_check_mode: HEALTH_CHECK_MODE_EDS ports: [80, 8080] port_protocols {key: 80 value: PORT_PROTOCOL_TCP}`,
		"0a0161 120162 18903f 208008 2a03 0a0163 3206 0a0164 120165 3a03 0a0166 4203 0a0167 4803 5002 5a03 50 903f 6204 0850 1002"},
	"aether.registry.v1.ServiceEndpoint.Locality": {
		`region: "a" zone: "b"`,
		"0a0161 120162"},
	"aether.registry.v1.ServiceEndpoint.ContainerMetadata": {
		`container_id: "a" network_namespace: "b"`,
		"0a0161 120162"},
	"aether.registry.v1.ServiceEndpoint.KubernetesMetadata": {
		`namespace: "a" pod_name: "b" node_name: "c" node_ip: "d"`,
		"0a0161 120162 1a0163 2a0164"},
	"aether.registry.v1.Service": {
		`name: "a" protocol: PROTOCOL_HTTP endpoints {key: "b" value {ip: "c"}}`,
		"0a0161 1001 1a08 0a0162 1203 0a0163"},
	"aether.registry.v1.ServiceConfigProjection": {
		`service: "a" origin_cluster: "b" version: "c" routes {matches {}} service_filter {name: "d"}`,
		"0a0161 120162 1a0163 2202 0a00 2a03 0a0164"},
	"aether.registry.v1.GammaRoute": {
		`matches {prefix: "a"} backends {service: "b"} timeout {seconds: 5}`,
		"0a03 0a0161 1203 0a0162 1a02 0805"},
	"aether.registry.v1.GammaMatch": {
		`prefix: "a" exact: "b" regex: "c" headers {name: "d"}`,
		"0a0161 120162 1a0163 2203 0a0164"},
	"aether.registry.v1.GammaHeaderMatch": {
		`name: "a" value: "b"`,
		"0a0161 120162"},
	"aether.registry.v1.GammaBackend": {
		`service: "a" cluster: "b" weight: 7`,
		"0a0161 120162 1807"},
	"aether.registry.v1.ExtensionFilter": {
		`name: "a" config {type_url: "b" value: "c"}`,
		"0a0161 1206 0a0162 120163"},
}

// enums lists each enum's values in the order of their numbers, from 0.
var enums = map[protoreflect.FullName]struct{ prefix, values string }{
	"aether.registrar.v1.WatchEndpointsResponse.EventType": {"EVENT_TYPE_",
		"UNSPECIFIED FULL_SNAPSHOT ENDPOINT_ADDED ENDPOINT_REMOVED ENDPOINT_UPDATED SNAPSHOT_COMPLETE SERVICE_ADDED SERVICE_REMOVED"},
	"aether.registry.v1.Service.Protocol":                {"PROTOCOL_", "UNSPECIFIED HTTP TCP UDP"},
	"aether.registry.v1.PortProtocol":                    {"PORT_PROTOCOL_", "UNSPECIFIED HTTP TCP UDP"},
	"aether.registry.v1.ServiceEndpoint.Health":          {"HEALTH_", "UNSPECIFIED HEALTHY UNHEALTHY DRAINING"},
	"aether.registry.v1.ServiceEndpoint.HealthCheckMode": {"HEALTH_CHECK_MODE_", "UNSPECIFIED ACTIVE EDS"},
}

func TestEveryMessageHasItsGoldenBytes(t *testing.T) {
	checked := 0
	protoregistry.GlobalTypes.RangeMessages(func(kind protoreflect.MessageType) bool {
		if name := kind.Descriptor().FullName(); strings.HasPrefix(string(name), "aether.") {
			checked++
			t.Run(string(name), func(t *testing.T) { checkGolden(t, kind) })
		}
		return true
	})
	if checked != len(golden) {
		t.Errorf("found %d messages, want %d", checked, len(golden))
	}
}

func checkGolden(t *testing.T, kind protoreflect.MessageType) {
	t.Helper()
	want := golden[kind.Descriptor().FullName()]
	message := kind.New().Interface()
	if err := prototext.Unmarshal([]byte(want.text), message); err != nil {
		t.Fatal(err)
	}
	fields := kind.Descriptor().Fields()
	for i := range fields.Len() {
		if !message.ProtoReflect().Has(fields.Get(i)) {
			t.Errorf("the golden message leaves out %s", fields.Get(i).Name())
		}
	}
	wantBytes, err := hex.DecodeString(strings.ReplaceAll(want.bytes, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := (proto.MarshalOptions{Deterministic: true}).Marshal(message); err != nil || string(got) != string(wantBytes) {
		t.Errorf("encoded as %x (%v), want %x", got, err, wantBytes)
	}
	decoded := kind.New().Interface()
	if err := proto.Unmarshal(wantBytes, decoded); err != nil || !proto.Equal(decoded, message) {
		t.Errorf("decoded as %v (%v), want %v", decoded, err, message)
	}
}

func TestEnumNumbers(t *testing.T) {
	for name, want := range enums {
		enum, err := protoregistry.GlobalTypes.FindEnumByName(name)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for number, suffix := range strings.Fields(want.values) {
			value := enum.Descriptor().Values().ByName(protoreflect.Name(want.prefix + suffix))
			if value == nil || int(value.Number()) != number {
				t.Errorf("%s: %s%s is not %d", name, want.prefix, suffix, number)
			}
		}
	}
}

func TestMethods(t *testing.T) {
	service := registrarv1.File_aether_registrar_v1_registrar_proto.Services().Get(0)
	if got := service.FullName(); got != "aether.registrar.v1.RegistrarService" {
		t.Errorf("the service is %s", got)
	}
	for _, name := range []protoreflect.Name{"RegisterEndpoint", "UnregisterEndpoint", "ListAllEndpoints", "ListAllConfig", "WatchEndpoints"} {
		method := service.Methods().ByName(name)
		if method == nil || method.Input().Name() != name+"Request" || method.Output().Name() != name+"Response" ||
			method.IsStreamingClient() || method.IsStreamingServer() != (name == "WatchEndpoints") {
			t.Errorf("%s is %v", name, method)
		}
	}
}
