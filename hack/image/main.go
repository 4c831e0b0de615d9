// Command image packs Revisor's binaries as a multi-platform image, with no container engine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	image   string
	version string
	license string
	tarFile string
	// binaries are "os/arch=path".
	binaries []string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.image, "name", "", "the image's name, as registry/repository:tag")
	flag.StringVar(&o.version, "version", "", "the version in the image's labels")
	flag.StringVar(&o.license, "license", "LICENSE", "the licence that goes into the image")
	flag.StringVar(&o.tarFile, "tar", "", "write the image to this file, instead of pushing it")
	flag.Parse()
	o.binaries = flag.Args()
	result, err := run(context.Background(), o)
	if err != nil {
		log.Fatal("error: ", err)
	}
	fmt.Println(result)
}

func run(ctx context.Context, o options) (string, error) {
	if len(o.binaries) == 0 {
		return "", errors.New("no binary for Linux was given; usage: image -name REF [-tar FILE] linux/amd64=PATH")
	}
	tag, err := name.NewTag(o.image)
	if err != nil {
		return "", fmt.Errorf("%q is not registry/repository:tag: %w", o.image, err)
	}
	index, err := build(o)
	if err != nil {
		return "", err
	}
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}
	if o.tarFile != "" {
		return fmt.Sprintf("Wrote %s@%s to %s", o.image, digest, o.tarFile), writeArchive(o.tarFile, o.image,
			tag.TagStr(), index)
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("cannot push %s (its credentials are those of docker login or podman login): %w",
			o.image, err)
	}
	return fmt.Sprintf("Pushed %s@%s", o.image, digest), nil
}
