package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestPushedImageCanBePulledForEachArchitecture(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference := server.Listener.Addr().String() + "/team/nacos-registrar:1"
	programs := map[string]string{"amd64": program(t, elf.EM_X86_64, elf.PT_LOAD), "arm64": program(t, elf.EM_AARCH64, elf.PT_LOAD)}

	check(t, run(reference, "", "1", []string{programs["amd64"], programs["arm64"]}))

	tag, err := name.NewTag(reference)
	check(t, err)
	for architecture, path := range programs {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		check(t, err)
		checkImage(t, image, architecture, path)
	}
}

func TestArchiveIsLoadableAndReproducible(t *testing.T) {
	var archives [2][]byte
	for i := range archives {
		out, path := t.TempDir(), program(t, elf.EM_AARCH64, elf.PT_LOAD)
		check(t, run("nacos-registrar:1", out, "1", []string{path}))
		archive := filepath.Join(out, "nacos-registrar-arm64.tar")
		image, err := tarball.ImageFromPath(archive, nil)
		check(t, err)
		checkImage(t, image, "arm64", path)
		archives[i], err = os.ReadFile(archive)
		check(t, err)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds of one program differ")
	}
}

func TestRefusesWhatCouldNotRun(t *testing.T) {
	for want, path := range map[string]string{
		"CGO_ENABLED=0":       program(t, elf.EM_X86_64, elf.PT_INTERP),
		"not amd64 or arm64":  program(t, elf.EM_RISCV, elf.PT_LOAD),
		"not a Linux program": "go.mod",
	} {
		if err := run("app:1", t.TempDir(), "1", []string{path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func checkImage(t *testing.T, image v1.Image, architecture, programPath string) {
	t.Helper()
	check(t, validate.Image(image))
	file, err := image.ConfigFile()
	check(t, err)
	if file.Architecture != architecture || file.Config.User != "65532:65532" || !slices.Equal(file.Config.Entrypoint, []string{"/manager"}) {
		t.Errorf("want a non-root %s image that runs /manager, got %+v", architecture, file)
	}
	files := map[string][]byte{}
	for reader := tar.NewReader(mutate.Extract(image)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		files[header.Name], err = io.ReadAll(reader)
		check(t, err)
	}
	want, err := os.ReadFile(programPath)
	check(t, err)
	if !bytes.Equal(files["manager"], want) {
		t.Errorf("the %s image holds another program", architecture)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("the image holds no CA certificate")
	}
}

// program writes the headers of an executable with one segment, which is all that mkimage reads.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	t.Helper()
	headers, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{
			Ident:   [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Phoff: 64, Phentsize: 56, Phnum: 1,
		},
		elf.Prog64{Type: uint32(segment)},
	})
	check(t, err)
	path := filepath.Join(t.TempDir(), "manager")
	check(t, os.WriteFile(path, headers, 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
