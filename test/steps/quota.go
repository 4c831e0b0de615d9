package steps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const quotaName = "configmaps"

// With room for one, a revision that adds two ConfigMaps passes the dry run of each, and then sticks before its CRDs.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^a quota leaves room for one more ConfigMap$`, w.setQuota)
		sc.Step(`^the quota is lifted$`, w.liftQuota)
	})
}

// setQuota begins with no room, since only a refusal shows that the API server knows of the quota.
func (w *world) setQuota() error {
	var existing corev1.ConfigMapList
	if err := w.client.List(w.ctx, &existing, client.InNamespace(operatorNamespace)); err != nil {
		return err
	}
	for room := range 2 {
		quota := fmt.Sprintf("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: %s}\nspec: {hard: {configmaps: %d}}", quotaName, len(existing.Items)+room)
		if err := w.apply(quota); err != nil {
			return err
		}
		if err := w.awaitRoom(room > 0); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) liftQuota() error {
	if err := w.client.Delete(w.ctx, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: quotaName}}); err != nil {
		return err
	}
	return w.awaitRoom(true)
}

func (w *world) awaitRoom(wanted bool) error {
	return w.eventually(func() error {
		err := w.client.Create(w.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: "probe"}}, client.DryRunAll)
		switch {
		case wanted:
			return err
		case err == nil:
			return errors.New("the quota is not in force")
		case strings.Contains(err.Error(), "exceeded quota"):
			return nil
		}
		return err
	})
}
