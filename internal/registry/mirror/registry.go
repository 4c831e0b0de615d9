package mirror

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// Registry is the Destination of a mirror that clusters pull from.
type Registry struct {
	client *registry.Client
	prefix string
}

// NewRegistry takes a registry's host, with or without a path.
func NewRegistry(client *registry.Client, prefix string) (*Registry, error) {
	prefix = strings.TrimRight(prefix, "/")
	host, _, _ := strings.Cut(prefix, "/")
	if _, err := names.ParseImage(prefix + "/image"); err != nil || !strings.ContainsAny(host, ".:") {
		return nil, fmt.Errorf("%q is neither a registry such as mirror.example.com/operators, with no scheme and no tag, nor a folder such as ./airgap", prefix)
	}
	return &Registry{client: client, prefix: prefix}, nil
}

// Locate returns a repository's name on the mirror. That includes its host, so that no two origins can share one.
func (r *Registry) Locate(repository string) string {
	host, path, _ := strings.Cut(repository, "/")
	return r.prefix + "/" + plainName(host) + "/" + path
}

func (r *Registry) open(ctx context.Context, repository string) (writer, error) {
	return r.client.OpenForPush(ctx, r.Locate(repository))
}

func (*Registry) finish([]Copied) error { return nil }

var separators = regexp.MustCompile(`[^a-z0-9]+`)

// plainName makes text fit to be a part of a repository's path.
func plainName(text string) string {
	return strings.Trim(separators.ReplaceAllStringFunc(strings.ToLower(text), func(separator string) string {
		if separator == "." {
			return separator
		}
		return "-"
	}), ".-")
}
