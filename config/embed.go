// Package config gives Go programs the manifests that are kept beside it.
package config

import "embed"

// CRDs holds crd/*.yaml, one CustomResourceDefinition in each file.
//
//go:embed crd/*.yaml
var CRDs embed.FS
