package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// A verdict is an error that waiting does not cure.
type verdict struct{ error }

// await polls until done passes or gives a verdict. If patience runs out, the error is done's last.
func (s *site) await(ctx context.Context, done func() error) error {
	deadline := time.Now().Add(s.patience)
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, 2*time.Second) {
		err := done()
		if err == nil || errors.As(err, &verdict{}) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", s.patience, err)
		}
		if err := s.alive(ctx); err != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// ask creates the package's extension, with no config, or points it at another release. It returns the image.
func (s *site) ask(ctx context.Context, p pkg, r release) (string, error) {
	name := p.extension()
	digest, err := s.registry.Push(ctx, name+":latest", r.files, r.files.Annotations())
	if err != nil {
		return "", err
	}
	image := s.registry.Address + "/" + name + "@" + digest
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ClusterExtensionSpec{
		Namespace: name,
		Install:   v1.InstallConfig{CreateNamespace: true},
		Source:    v1.SourceConfig{SourceType: v1.SourceTypeImage, Image: &v1.ImageSource{Ref: image}},
	}}
	if err = s.client.Create(ctx, extension); apierrors.IsAlreadyExists(err) {
		err = s.client.Patch(ctx, extension, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"source":{"image":{"ref":%q}}}}`, image)))
	}
	return image, err
}

// runs passes once the extension has rolled out the image and is healthy.
func (s *site) runs(ctx context.Context, p pkg, image string) error {
	var extension v1.ClusterExtension
	if err := s.client.Get(ctx, client.ObjectKey{Name: p.extension()}, &extension); err != nil {
		return err
	}
	conditions := extension.Status.Conditions
	progressing := meta.FindStatusCondition(conditions, v1.TypeProgressing)
	if progressing == nil || progressing.ObservedGeneration != extension.Generation {
		return errors.New("the controller has not seen it")
	}
	state := fmt.Errorf("%s: %s", progressing.Reason, progressing.Message)
	switch {
	case slices.Contains([]string{v1.ReasonBlocked, v1.ReasonInvalidConfiguration}, progressing.Reason):
		return verdict{state}
	case progressing.Reason != v1.ReasonSucceeded, !strings.Contains(extension.Annotations[v1.InstalledBundleAnnotation], image):
		return state
	case !meta.IsStatusConditionTrue(conditions, v1.TypeAvailable):
		return errors.New("it is not available")
	case meta.IsStatusConditionTrue(conditions, v1.TypeDegraded):
		return errors.New("Degraded: " + meta.FindStatusCondition(conditions, v1.TypeDegraded).Message)
	}
	return nil
}

func (s *site) uninstall(ctx context.Context, p pkg) error {
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: p.extension()}}
	if err := s.client.Delete(ctx, extension); err != nil {
		return client.IgnoreNotFound(err)
	}
	return s.await(ctx, func() error {
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(extension), extension); err != nil {
			return client.IgnoreNotFound(err)
		}
		if progressing := meta.FindStatusCondition(extension.Status.Conditions, v1.TypeProgressing); progressing != nil {
			return fmt.Errorf("%s: %s", progressing.Reason, progressing.Message)
		}
		return errors.New("the extension is still there")
	})
}
