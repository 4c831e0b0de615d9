package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const installer = "installer"

// grant makes a chart's namespace, and a ServiceAccount with the rights that revisor rbac prints for each version.
func (s *site) grant(ctx context.Context, l *life) error {
	err := s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: l.namespace}})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, folder := range l.folders {
		rights, err := s.rightsFor(ctx, l, folder)
		if err != nil {
			return err
		}
		for _, object := range rights {
			if err := s.client.Create(ctx, &object); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
			l.rights = append(l.rights, object)
		}
	}
	return nil
}

func (s *site) rightsFor(ctx context.Context, l *life, folder string) ([]unstructured.Unstructured, error) {
	cmd := exec.CommandContext(ctx, s.revisor, "rbac", folder, "--namespace", l.namespace, "--release-name", l.extension(),
		"--service-account", installer, "--allow-cluster-admin", "--output", "json")
	if l.values != nil {
		cmd.Args = append(cmd.Args, "--values", filepath.Join(filepath.Dir(folder), valuesFile))
	}
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("revisor rbac: %w: %s", err, &complaint)
	}
	var list unstructured.UnstructuredList
	err = list.UnmarshalJSON(output)
	return list.Items, err
}

func (s *site) revoke(ctx context.Context, l *life) (err error) {
	for _, object := range l.rights {
		err = errors.Join(err, client.IgnoreNotFound(s.client.Delete(ctx, &object)))
	}
	return err
}
