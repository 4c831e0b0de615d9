package steps

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

// Stored content is a revision's "bundle", its "config", or the manifest of an object such as "Secret operators/token".
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		const content = `the stored ` + quoted + ` of ` + quoted
		sc.Step(`^I delete `+content+`$`, func(what, rev string) error {
			return w.awaitStored(what, rev, func(secret *corev1.Secret) error { return w.client.Delete(w.ctx, secret) })
		})
		sc.Step(`^I replace `+quoted+` with `+quoted+` in `+content+`$`, func(old, replacement, what, rev string) error {
			return w.awaitStored(what, rev, func(secret *corev1.Secret) error { return w.alterStored(secret, old, replacement) })
		})
		sc.Step(`^`+content+` holds `+quotedList+`$`, func(what, rev, parts string) error {
			return w.awaitStored(what, rev, func(secret *corev1.Secret) error {
				content, err := unpackStored(secret)
				return cmp.Or(err, containsAll(what, string(content), parts))
			})
		})
	})
}

const storedKey = "content.gz"

func (w *world) awaitStored(what, revisionName string, use func(*corev1.Secret) error) error {
	return w.awaitRevision(revisionName, func(rev *revisorv1.ClusterExtensionRevision) error {
		names := map[string]string{"bundle": rev.Spec.Source.Bundle.Name, "config": rev.Spec.Source.Config.Name}
		for _, phase := range rev.Spec.Phases {
			for _, entry := range phase.Objects {
				if entry.Ref != nil {
					names[entry.Ref.Target.String()] = entry.Ref.Name
				}
			}
		}
		if names[what] == "" {
			return fmt.Errorf("%s stores no %s, only %v", revisionName, what, names)
		}
		var secret corev1.Secret
		if err := w.client.Get(w.ctx, client.ObjectKey{Namespace: systemNamespace, Name: names[what]}, &secret); err != nil {
			return err
		}
		return use(&secret)
	})
}

func unpackStored(secret *corev1.Secret) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(secret.Data[storedKey]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// alterStored leaves content that is well formed, so that only its digest gives it away. The Secret is immutable, so it is made anew.
func (w *world) alterStored(secret *corev1.Secret, old, replacement string) error {
	content, err := unpackStored(secret)
	if err := cmp.Or(err, containsAll("the content", string(content), `"`+old+`"`)); err != nil {
		return err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(bytes.ReplaceAll(content, []byte(old), []byte(replacement)))
	if err := cmp.Or(err, writer.Close(), w.client.Delete(w.ctx, secret)); err != nil {
		return err
	}
	secret.ObjectMeta = metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, Labels: secret.Labels, Annotations: secret.Annotations}
	secret.Data[storedKey] = packed.Bytes()
	return w.client.Create(w.ctx, secret)
}
