// Package registrarv1 is the gRPC service aether.registrar.v1, generated from proto/.
package registrarv1
