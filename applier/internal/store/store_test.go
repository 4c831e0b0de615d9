package store

import (
	"encoding/base64"
	"errors"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Revisions in users' clusters refer to Secrets of this name and content, so every later version must read them.
func TestFormat1(t *testing.T) {
	ref := v1.ContentRef{
		Name:   "revisor-demo-05b3abf2579a5eb66403cd78",
		Digest: "sha256:05b3abf2579a5eb66403cd78be557fd860633a1fe2103c7642030defe32c657f",
	}
	if got := RefTo("demo", []byte("manifest")); got != ref {
		t.Errorf("got %v", got)
	}
	compressed, err := base64.StdEncoding.DecodeString("H4sIAAAAAAAAA8tNzMtMSy0uAQBAaPqmCAAAAA==")
	if err != nil {
		t.Fatal(err)
	}
	if content, err := new(Store).unpack(ref, compressed); err != nil || string(content) != "manifest" {
		t.Errorf("got %q, %v", content, err)
	}
	if _, err := new(Store).unpack(RefTo("demo", []byte("another")), compressed); !errors.Is(err, ErrDamaged) {
		t.Errorf("content under another's digest gives %v", err)
	}
}

func TestPartsLeadBackToTheFirst(t *testing.T) {
	for _, extension := range []string{"demo", "demo.1"} {
		first := RefTo(extension, nil).Name
		for part := range 3 {
			if got := firstPart(partName(first, part)); got != first {
				t.Errorf("part %d of %s leads to %s", part, first, got)
			}
		}
	}
}
