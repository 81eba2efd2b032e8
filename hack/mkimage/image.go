package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is numeric, because a kubelet cannot tell whether a name is root.
const user = "65532:65532"

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

type platformImage struct {
	v1.Image
	platform v1.Platform
}

// wrap returns an image that holds the program and the public CAs. It records no time, so the same
// program always gives the same digest.
func wrap(path, version string) (platformImage, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return platformImage{}, err
	}
	architecture, err := staticArchitecture(program)
	if err != nil {
		return platformImage{}, err
	}
	command := filepath.Base(path)
	layer, err := layerOf(command, program)
	if err != nil {
		return platformImage{}, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + command},
			User:       user,
			Labels:     map[string]string{"org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return platformImage{}, err
	}
	image, err = mutate.AppendLayers(image, layer)
	return platformImage{Image: image, platform: v1.Platform{OS: "linux", Architecture: architecture}}, err
}

func staticArchitecture(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", fmt.Errorf("not a Linux program: %w", err)
	}
	if slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }) {
		return "", errors.New("needs a C library, and the image has none: build it with CGO_ENABLED=0")
	}
	architecture, ok := architectures[file.Machine]
	if !ok {
		return "", fmt.Errorf("is built for %s, not amd64 or arm64", file.Machine)
	}
	return architecture, nil
}

func layerOf(command string, program []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range []struct {
		name    string
		mode    int64
		content []byte
	}{
		{"etc/", 0o755, nil},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()},
		{command, 0o755, program},
	} {
		if err := writer.WriteHeader(&tar.Header{Name: entry.name, Mode: entry.mode, Size: int64(len(entry.content))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// publicRoots returns Mozilla's roots as go.mod pins them; the build machine's own may include private
// CAs. A root that is trusted only under conditions is left out, since PEM cannot state them.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
