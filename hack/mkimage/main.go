// Command mkimage wraps a static program in a container image, with no Docker and no base image.
//
//	mkimage -name IMAGE [-out FOLDER] PROGRAM...
//
// Each PROGRAM is a Linux build of the same command for one architecture. With -out it writes one archive
// for each; otherwise it pushes them as one multi-architecture image, logged in as Docker or Podman is.
// It is a module of its own, so that its libraries are no dependency of the controller.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	reference := flag.String("name", "", "the image's repository and tag")
	out := flag.String("out", "", "a folder for archives; left out, the image is pushed")
	version := flag.String("version", "dev", "the version in the image's labels")
	flag.Parse()
	if err := run(*reference, *out, *version, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(reference, out, version string, programs []string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("%q is no image name such as HOST/nacos-registrar:TAG: %w", reference, err)
	}
	if len(programs) == 0 {
		return errors.New("name at least one program")
	}
	images := make([]platformImage, len(programs))
	for i, program := range programs {
		if images[i], err = wrap(program, version); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	}
	if out == "" {
		return push(tag, images)
	}
	return save(tag, out, images)
}

func save(tag name.Tag, folder string, images []platformImage) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, image := range images {
		archive := filepath.Join(folder, path.Base(tag.RepositoryStr())+"-"+image.platform.Architecture+".tar")
		if err := tarball.WriteToFile(archive, tag, image.Image); err != nil {
			return err
		}
		fmt.Printf("Wrote %s, which holds %s\n", archive, tag)
	}
	return nil
}

func push(tag name.Tag, images []platformImage) error {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image.Image, Descriptor: v1.Descriptor{Platform: &image.platform}})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Printf("Pushed %s@%s\n", tag, digest)
	return nil
}
