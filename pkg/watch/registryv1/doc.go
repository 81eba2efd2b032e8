// Package registryv1 holds the messages of aether.registry.v1, generated from proto/.
package registryv1
