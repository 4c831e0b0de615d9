package kube

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// The API server converts what is applied with this same code, and answers 500 if that fails.
func TestValueThatItsTypeRefusesIsNotPassing(t *testing.T) {
	for kind, content := range map[string]map[string]any{
		"Secret":        {"data": map[string]any{"a": "not base64"}},
		"ConfigMap":     {"binaryData": map[string]any{"a": "not base64"}},
		"ResourceQuota": {"spec": map[string]any{"hard": map[string]any{"cpu": "much"}}},
	} {
		object := &unstructured.Unstructured{Object: content}
		object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		_, err := scheme.Scheme.ConvertToVersion(object, corev1.SchemeGroupVersion)
		if err == nil || IsTransient(apierrors.NewInternalError(fmt.Errorf("failed to convert new object: %w", err))) {
			t.Errorf("%s: %v counts as passing", kind, err)
		}
	}
	if !IsTransient(apierrors.NewInternalError(errors.New("failed to convert new object: conversion webhook failed"))) {
		t.Error("a webhook that is down does not count as passing")
	}
}
