package main

import (
	"context"
	"errors"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
)

// inspect reads the user's bundle, and finds the least config with which it installs.
func inspect(ctx context.Context, image string) (parsed *bundle.Bundle, config []byte, err error) {
	files, err := registry.NewClient(registry.Options{}).PullBundle(ctx, image)
	if err != nil {
		return nil, nil, err
	}
	if parsed, err = bundle.Parse(files); err != nil {
		return nil, nil, err
	}
	for _, config = range [][]byte{nil, []byte(`{"watchNamespace": "default"}`)} {
		options := render.Options{Namespace: namespace, CertProvider: render.Builtin}
		if options.Config, err = render.ParseConfig(config); err == nil {
			_, err = render.Render(parsed, options)
		}
		if _, needsAnother := errors.AsType[*render.ConfigError](err); !needsAnother {
			break
		}
	}
	return parsed, config, err
}
