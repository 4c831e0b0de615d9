package steps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cucumber/godog"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bundlefiles "github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/process"
)

// These steps have the API server really call the webhooks of any bundle, whoever installs it. The bundle's ports and paths become
// those of a server on loopback, and its Service is made beforehand to lead there. The server shows the certificate that the Deployment mounts.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		s := &servedWebhooks{world: w}
		sc.Step(`^webhooks are served here for the bundle `+quoted+`(?: with (.*))?$`, s.pushFixture)
		sc.Step(`^webhooks are served here for the real bundle `+quoted+`$`, s.pushReal)
		sc.Step(`^a client keeps creating `+quoted+`$`, s.keepCreating)
		sc.Step(`^each of its calls has passed the webhooks$`, func() error { return s.stopCreating() })
	})
}

type servedWebhooks struct {
	*world
	servers      []*webhookServer
	stopCreating func() error
}

func (s *servedWebhooks) pushFixture(bundle, phrases string) error {
	modifiers, err := parseTraits(phrases)
	if err != nil {
		return err
	}
	pkg, version := packageAndVersion(bundle)
	built, err := fixture.New(pkg, version, slices.Concat([]fixture.Modifier{fixture.WithWebhooks(443)}, modifiers)...)
	if err != nil {
		return err
	}
	files, err := built.Files()
	return errors.Join(err, s.serve(bundle, files))
}

func (s *servedWebhooks) pushReal(bundle string) error {
	if err := s.needCorpus(); err != nil {
		return err
	}
	files, err := bundlefiles.ReadDir(filepath.Join(s.suite.corpus, "bundles", strings.Replace(bundle, ":", "/", 1)))
	if err != nil {
		return err
	}
	return s.serve(bundle, files)
}

var servedPaths = map[string]string{"ValidatingAdmissionWebhook": "/validate", "MutatingAdmissionWebhook": "/mutate", "ConversionWebhook": "/convert"}

// serve gives each Deployment that has webhooks a server of its own, so that no call goes to a cluster IP.
func (s *servedWebhooks) serve(bundle string, files bundlefiles.Files) error {
	ports := map[string]int64{}
	for name, content := range files {
		var csv unstructured.Unstructured
		if !bytes.Contains(content, []byte("webhookdefinitions:")) {
			continue
		}
		err := yaml.Unmarshal(content, &csv)
		spec, _ := csv.Object["spec"].(map[string]any)
		webhooks, _ := spec["webhookdefinitions"].([]any)
		for _, entry := range webhooks {
			webhook, _ := entry.(map[string]any)
			deployment := fmt.Sprint(webhook["deploymentName"])
			if err == nil && ports[deployment] == 0 {
				ports[deployment], err = s.startServer(deployment)
			}
			webhook["containerPort"], webhook["webhookPath"] = ports[deployment], servedPaths[fmt.Sprint(webhook["type"])]
		}
		if err == nil {
			files[name], err = yaml.Marshal(csv.Object)
		}
		if err != nil {
			return err
		}
	}
	_, err := s.registry.Push(s.ctx, tagged(bundle), files, nil)
	return err
}

func (s *servedWebhooks) startServer(deployment string) (port int64, _ error) {
	address, err := process.FreeAddress()
	if err != nil {
		return 0, err
	}
	server, err := startWebhookServer(address, func() (*corev1.Secret, error) { return s.mountedBy(deployment) })
	if err != nil {
		return 0, err
	}
	s.servers = append(s.servers, server)
	s.cleanUp(func() error { server.Close(); return nil })
	service := fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s-service}, spec: {type: ExternalName, externalName: localhost}}", deployment)
	return int64(netip.MustParseAddrPort(address).Port()), s.apply(service)
}

func (s *servedWebhooks) mountedBy(name string) (*corev1.Secret, error) {
	var deployment appsv1.Deployment
	var secret corev1.Secret
	err := s.client.Get(s.ctx, client.ObjectKey{Namespace: operatorNamespace, Name: name}, &deployment)
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if volume.Name == "webhook-cert" {
			return &secret, s.client.Get(s.ctx, client.ObjectKey{Namespace: operatorNamespace, Name: volume.Secret.SecretName}, &secret)
		}
	}
	return nil, errors.Join(err, errors.New("it mounts no certificate"))
}

// keepCreating stores one such object, and then goes on with dry runs. Its version must not be the stored one.
func (s *servedWebhooks) keepCreating(manifest string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	object.SetNamespace(operatorNamespace)
	object.SetGenerateName("made-")
	if err := s.eventually(func() error { return s.client.Create(s.ctx, object.DeepCopy()) }); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var failure error
	var calls int
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(context.Context) {
			if err := s.client.Create(s.ctx, object.DeepCopy(), client.DryRunAll); err != nil && failure == nil {
				failure = fmt.Errorf("call %d, at %s: %w", calls, time.Now().Format(time.StampMilli), err)
			}
			calls++
		}, 125*time.Millisecond)
	}()
	stop := func() { cancel(); <-done }
	s.cleanUp(func() error { stop(); return nil })
	s.stopCreating = func() error {
		stop()
		served := map[string]int{}
		for _, server := range s.servers {
			server.mu.Lock()
			maps.Copy(served, server.calls)
			server.mu.Unlock()
		}
		if len(served) < 2 || served["/convert"] == 0 {
			return errors.Join(failure, fmt.Errorf("in %d calls, the webhooks had only %v", calls, served))
		}
		godog.Logf(s.ctx, "%d calls", calls)
		return failure
	}
	return nil
}
