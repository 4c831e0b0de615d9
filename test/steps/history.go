package steps

import (
	"cmp"
	"fmt"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
)

// These steps make an extension's history grow, and measure it.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^I change the config of `+quoted+` (\d+) times$`, w.changeConfigRepeatedly)
		sc.Step(`^`+quoted+` keeps at most (\d+) revisions and (\d+) stored Secrets?$`, func(name string, revisions, secrets int) error {
			return cmp.Or(w.awaitIdle(), w.eventually(func() error { return w.historyIsWithin(name, revisions, secrets) }))
		})
	})
}

func settingConfig(value string) string {
	return fmt.Sprintf("deploymentConfig: {env: [{name: SETTING, value: %q}]}", value)
}

// changeConfigRepeatedly waits each time for a new revision, or the controller would take several changes as one.
func (w *world) changeConfigRepeatedly(name string, count int) error {
	for i := range count {
		before, err := w.newestRevision(name)
		if err != nil {
			return err
		}
		if err := w.setConfig(name, settingConfig(fmt.Sprint("change-", i))); err != nil {
			return err
		}
		if err := w.eventually(func() error { return w.hasRevisionAfter(name, before) }); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) newestRevision(extension string) (int64, error) {
	revisions, err := w.revisions(extension)
	if err != nil || len(revisions) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("%s has no revision", extension))
	}
	return revisions[len(revisions)-1].Spec.Revision, nil
}

func (w *world) hasRevisionAfter(extension string, number int64) error {
	newest, err := w.newestRevision(extension)
	if err == nil && newest <= number {
		err = fmt.Errorf("%s has no revision after %d", extension, number)
	}
	return err
}

func (w *world) historyIsWithin(extension string, mostRevisions, mostSecrets int) error {
	var secrets corev1.SecretList
	revisions, err := w.revisions(extension)
	if err := cmp.Or(err, w.client.List(w.ctx, &secrets, client.InNamespace(systemNamespace),
		client.HasLabels{applier.StoreLabel}, client.MatchingLabels{revisorv1.OwnerNameLabel: extension})); err != nil {
		return err
	}
	if len(revisions) == 0 || len(revisions) > mostRevisions || len(secrets.Items) == 0 || len(secrets.Items) > mostSecrets {
		return fmt.Errorf("%s has %d revisions and %d stored Secrets", extension, len(revisions), len(secrets.Items))
	}
	return nil
}
