package transition

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

func objectOf(format string, args ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{"+format+"}", args...), &object.Object); err != nil {
		panic(err)
	}
	return object
}

// step returns the name of the action, or for an Interim what show says of its manifest. It checks what always holds:
// the manifest is not changed, and an interim one has a digest of its own and is written only once.
func step(t *testing.T, want *unstructured.Unstructured, live Live, stage Stage, show func(Decision) string) string {
	t.Helper()
	before := want.DeepCopy()
	d, err := Step(want, live, stage)
	if err != nil || !reflect.DeepEqual(before, want) {
		t.Fatalf("got the error %v, and the manifest %v", err, want)
	}
	if d.Action == Wait && d.Reason == "" || d.Action == Keep && !d.Postpones() {
		t.Errorf("%+v has the wrong reason", d)
	}
	if d.Action != Interim {
		return map[Action]string{Write: "write", Keep: "keep", Wait: "wait"}[d.Action]
	}
	live.Digest = d.Manifest.GetAnnotations()[v1.ManifestDigestAnnotation]
	again, _ := Step(want, live, stage)
	if !strings.HasPrefix(live.Digest, InterimDigest) || again.Action < Keep || again.Postpones() != d.Postpones() {
		t.Errorf("with the digest %q, the next step is %+v", live.Digest, again)
	}
	return show(d)
}

func TestAServiceNeverCutsOffThePodsThatAnswer(t *testing.T) {
	service := func(app string, port int, target string) *unstructured.Unstructured {
		return objectOf("kind: Service, spec: {selector: {app: %s}, ports: [{port: %d, targetPort: %s}]}", app, port, target)
	}
	pod := func(name string, port int32) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: name, ContainerPort: port}}}}}
	}
	show := func(d Decision) string {
		interim, _ := kube.As[corev1.Service](d.Manifest)
		text := interim.Spec.Selector["app"]
		for _, port := range interim.Spec.Ports {
			text += fmt.Sprintf(" %d:%s", port.Port, port.TargetPort.String())
		}
		if d.Warning != "" {
			text += " gap"
		}
		return text
	}
	usual, plain := service("a", 443, "9443"), pod("", 0)
	for name, test := range map[string]struct {
		current, wanted *unstructured.Unstructured
		old, next       corev1.PodSpec
		starting, ready string
	}{
		"nothing changes":       {usual, usual, plain, plain, "write", "write"},
		"another selector":      {usual, service("b", 443, "9443"), plain, plain, "a 443:9443", "write"},
		"another target":        {usual, service("a", 443, "8443"), pod("", 9443), pod("", 8443), "a 443:9443 gap", "write"},
		"with a name in common": {usual, service("a", 443, "8443"), pod("hook", 9443), pod("hook", 8443), "a 443:hook", "write"},
		"already by that name":  {service("a", 443, "hook"), service("a", 443, "8443"), pod("hook", 9443), pod("hook", 8443), "a 443:hook", "write"},
		"a name that misleads":  {usual, service("a", 443, "8443"), pod("hook", 8080), pod("hook", 8443), "a 443:9443 gap", "write"},
		"only a new name":       {usual, service("a", 443, "hook"), pod("", 9443), pod("hook", 9443), "a 443:9443", "write"},
		"a renamed port":        {service("a", 443, "old"), service("a", 443, "new"), pod("old", 9443), pod("new", 9443), "a 443:9443", "write"},
		"target and selector":   {usual, service("b", 443, "8443"), plain, plain, "a 443:9443", "write"},
		"another port":          {usual, service("a", 9443, "9443"), plain, plain, "a 9443:9443 443:9443", "a 9443:9443 443:9443"},
		"port and target":       {service("a", 443, "443"), service("a", 9443, "9443"), plain, plain, "a 9443:9443 443:443 gap", "a 9443:9443 443:9443"},
	} {
		wanted, _ := kube.As[corev1.Service](test.wanted)
		next := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: wanted.Spec.Selector}, Spec: test.next}
		live := Live{Object: test.current, Endpoints: &Endpoints{Current: []corev1.Pod{{Spec: test.old}}, Next: next}}
		for stage, want := range map[Stage]string{Struggling: test.starting, Starting: test.starting, Ready: test.ready, Settled: test.ready} {
			if got := step(t, test.wanted, live, stage, show); got != want {
				t.Errorf("%s, at stage %d: got %q, want %q", name, stage, got, want)
			}
		}
		if got := step(t, test.wanted, Live{Object: test.current}, Starting, show); got != "write" {
			t.Errorf("%s, when no webhook calls it: got %q", name, got)
		}
		if got := Reroutes(test.wanted, test.current); got != (test.wanted != test.current) {
			t.Errorf("%s: reroutes is %t", name, got)
		}
	}
}

func TestACRDCallsItsWebhookOnlyOnceThatAnswers(t *testing.T) {
	// The first version is stored.
	crd := func(versions, service string) *unstructured.Unstructured {
		entries, conversion := "", "strategy: None"
		for i, name := range strings.Fields(versions) {
			entries += fmt.Sprintf("{name: %s, served: true, storage: %t},", name, i == 0)
		}
		if service != "" {
			conversion = "strategy: Webhook, webhook: {clientConfig: {service: {name: " + service + "}}}"
		}
		return objectOf("kind: CustomResourceDefinition, spec: {versions: [%s], conversion: {%s}}", entries, conversion)
	}
	injected := crd("v1 v2", "a")
	kube.Annotate(injected, webhook.ServiceCAInjection, "true")
	show := func(d Decision) string {
		down := d.Manifest.GetAnnotations()[v1.UnconvertedVersionsAnnotation]
		return fmt.Sprint(storageOf(d.Manifest), " ", webhook.ServicesOf(d.Manifest), webhook.ForeignInjection(d.Manifest), " ", down)
	}
	for name, test := range map[string]struct {
		current, wanted *unstructured.Unstructured
		// struggling is "" for a CRD that need not wait. An interim one shows its storage version, its Service, and
		// the versions that are down.
		struggling string
	}{
		"nothing changes":                 {crd("v1 v2", "a"), crd("v1 v2", "a"), ""},
		"storage moves among known ones":  {crd("v1 v2", "a"), crd("v2 v1", "a"), ""},
		"a new version is only served":    {crd("v1", "a"), crd("v1 v2", "a"), ""},
		"a first webhook":                 {crd("v1", ""), crd("v2 v1", "a"), "v1 [/a] v2"},
		"a first webhook, no new version": {crd("v1 v2", ""), crd("v1 v2", "a"), "v1 [] "},
		"another Service":                 {crd("v1 v2", "a"), crd("v1 v2", "b"), "v1 [/a] "},
		"another injector":                {crd("v1 v2", "a"), injected, "v1 [/a] "},
		"a version that old pods lack":    {crd("v1 v2", "a"), crd("v3 v2 v1", "a"), "v1 [/a] v3"},
		"the storage version is dropped":  {crd("v1", ""), crd("v2 v3", "a"), "write"},
	} {
		for stage, want := range map[Stage]string{Struggling: test.struggling, Starting: "keep", Ready: "wait", Settled: "write"} {
			if test.struggling == "" {
				want = "write"
			}
			if got := step(t, test.wanted, Live{Object: test.current}, stage, show); got != want {
				t.Errorf("%s, at stage %d: got %q, want %q", name, stage, got, want)
			}
		}
	}
}

func TestAWebhookConfigurationWaitsForItsServiceToSettle(t *testing.T) {
	configuration := objectOf("apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration")
	for stage, want := range map[Stage]string{Ready: "wait", Settled: "write"} {
		if got := step(t, configuration, Live{}, stage, nil); got != want {
			t.Errorf("at stage %d: got %q, want %q", stage, got, want)
		}
	}
}

func TestOnlyLabelsLeaveACallerAsItIs(t *testing.T) {
	before := objectOf("metadata: {name: a, labels: {version: v1}}, webhooks: [{name: a}]")
	for manifest, want := range map[string]bool{
		"metadata: {name: a, labels: {version: v2}}, webhooks: [{name: a}]":    true,
		"metadata: {name: a}, webhooks: [{name: a}]":                           true,
		"metadata: {name: a, labels: {version: v1}}, webhooks: [{name: b}]":    false,
		"metadata: {name: a, annotations: {inject: a}}, webhooks: [{name: a}]": false,
	} {
		if got := Relabels(before, objectOf("%s", manifest)); got != want {
			t.Errorf("%s: got %t", manifest, got)
		}
	}
}

func TestAChartsCallerWaitsUnlessItsServersMayNeedIt(t *testing.T) {
	const filledIn, injected = "{}", "{cert-manager.io/inject-ca-from: a/b}"
	for _, c := range []struct {
		annotations, failurePolicy string
		exists                     bool
		waitsAt                    []Stage
	}{
		{filledIn, "Fail", false, nil},
		{injected, "Ignore", false, nil},
		{injected, "Fail", false, []Stage{Starting}},
		{filledIn, "Fail", true, []Stage{Starting, Ready}},
		{injected, "Ignore", true, []Stage{Struggling, Starting, Ready}},
	} {
		caller := objectOf("apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, "+
			"metadata: {annotations: %s}, webhooks: [{failurePolicy: %s}]", c.annotations, c.failurePolicy)
		for stage := Struggling; stage <= Settled; stage++ {
			if got := CallerWaits(caller, c.exists, stage); got != slices.Contains(c.waitsAt, stage) {
				t.Errorf("%+v at stage %d: got %t", c, stage, got)
			}
		}
	}
}

func TestADroppedWebhookGoesWithItsLastOldPod(t *testing.T) {
	for name, test := range map[string]struct {
		servers         []Server
		successor, want bool
	}{
		"the old pods answer":            {[]Server{ServerOld}, false, false},
		"a stand-in answers":             {[]Server{ServerDown, ServerOld}, false, false},
		"a new pod is ready":             {[]Server{ServerNew}, false, true},
		"beside a stand-in":              {[]Server{ServerOld, ServerNew}, false, true},
		"no pod answers":                 {[]Server{ServerDown}, false, true},
		"the Deployment is gone":         {nil, false, true},
		"it is only renamed":             {[]Server{ServerNew}, true, false},
		"renamed, and no pod can answer": {[]Server{ServerDown}, true, true},
	} {
		if got := OutlivesServers(test.servers, test.successor); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestASecretChangesHandsThroughAnInterimName(t *testing.T) {
	asks := func(secret string) *unstructured.Unstructured {
		return objectOf("apiVersion: v1, kind: Service, metadata: {labels: {%s: widgets}, annotations: {%s: %s}}",
			v1.OwnerNameLabel, webhook.ServiceCARequest, secret)
	}
	secret := func(annotation, owner string) corev1.Secret {
		return corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: {1}}, ObjectMeta: metav1.ObjectMeta{
			Annotations: map[string]string{annotation: "x"}, Labels: map[string]string{v1.OwnerNameLabel: owner},
		}}
	}
	builtin, issued := secret(v1.ServingCertForAnnotation, "widgets"), secret("service.beta.openshift.io/originating-service-name", "")
	const interim = "cert-openshift-service-ca"
	const issuing = interim + ": waits for openshift-service-ca to issue the Secret " + interim
	show := func(d Decision) string { return webhook.RequestOf(d.Manifest).Secret + ": " + d.Reason }
	for name, test := range map[string]struct {
		asked    string
		handover Handover
		swaps    bool
		want     string
	}{
		"no Secret yet":          {"cert", Handover{}, false, "write"},
		"the same provider's":    {"cert", Handover{Current: issued}, false, "write"},
		"another extension's":    {"cert", Handover{Current: secret(v1.ServingCertForAnnotation, "other")}, false, "write"},
		"from builtin":           {"other", Handover{Current: builtin}, false, issuing},
		"from cert-manager":      {"other", Handover{Current: secret("cert-manager.io/certificate-name", "")}, false, issuing},
		"from OLMv0":             {"other", Handover{Current: secret("olmcahash", "")}, false, issuing},
		"left from an earlier":   {"other", Handover{Current: builtin, Next: issued}, false, issuing},
		"not issued yet":         {interim, Handover{Current: builtin}, false, issuing},
		"trust is spreading":     {interim, Handover{Current: builtin, Next: issued, SwapWaits: "trust"}, true, interim + ": trust"},
		"swapped":                {interim, Handover{Current: issued, Next: issued}, true, "write"},
		"killed during the swap": {interim, Handover{Next: issued}, true, "write"},
	} {
		live := Live{Object: asks(test.asked), Handover: test.handover}
		if got := step(t, asks("cert"), live, Starting, show); got != test.want || MustSwap(asks("cert"), live) != test.swaps {
			t.Errorf("%s: got %q, want %q, with a swap: %t", name, got, test.want, test.swaps)
		}
	}
}

func deploymentOf(replicas int, strategy string) *unstructured.Unstructured {
	return objectOf("kind: Deployment, spec: {replicas: %d, strategy: {%s}}", replicas, strategy)
}

func TestStrategyOf(t *testing.T) {
	for strategy, want := range map[string]Strategy{
		"":               {Replicas: 6, MaxSurge: 2, MaxUnavailable: 1},
		"type: Recreate": {Replicas: 6, MaxUnavailable: 6, Recreate: true},
		"rollingUpdate: {maxSurge: 0%, maxUnavailable: 50%}": {Replicas: 6, MaxUnavailable: 3},
		"rollingUpdate: {maxSurge: 0, maxUnavailable: 1%}":   {Replicas: 6, MaxUnavailable: 1},
	} {
		deployment, _ := kube.As[appsv1.Deployment](deploymentOf(6, strategy))
		if got := StrategyOf(deployment.Spec); got != want {
			t.Errorf("%s: got %+v, want %+v", strategy, got, want)
		}
	}
}

// Each round ends the old pods that are not needed, takes a step, and lets one new pod become available.
func TestAReplacementKeepsThePromisesOfEveryStrategy(t *testing.T) {
	strategies := []string{"", "type: Recreate"}
	for limits := range 16 {
		strategies = append(strategies, fmt.Sprintf("rollingUpdate: {maxSurge: %d, maxUnavailable: %d}", limits/4, limits%4))
	}
	for _, strategy := range strategies {
		for replicas := 1; replicas <= 8; replicas++ {
			want := deploymentOf(replicas, strategy)
			deployment, _ := kube.As[appsv1.Deployment](want)
			s, r := StrategyOf(deployment.Spec), Replacement{OldPods: replicas}
			for round := 0; r.Available < replicas; round++ {
				action := step(t, want, Live{Replacement: &r}, Starting, func(d Decision) string {
					interim, _ := kube.As[appsv1.Deployment](d.Manifest)
					r.Replicas = int(*interim.Spec.Replicas)
					return "interim"
				})
				if action == "write" {
					r.Replicas = replicas
				}
				tooMany := r.OldPods+r.Replicas > replicas+s.MaxSurge || s.Recreate && r.OldPods > 0 && r.Replicas > 0
				r.OldPods = min(r.OldPods, s.OldPodsNeeded(r.Available))
				tooFew := r.OldPods+r.Available < replicas-s.MaxUnavailable || s.MaxSurge > 0 && r.OldPods == 0
				if tooMany || tooFew || round > 4*replicas {
					t.Fatalf("%d replicas with {%s}, in round %d: %+v", replicas, strategy, round, r)
				}
				r.Available = min(r.Available+1, r.Replicas)
			}
		}
	}
}

func TestOnlyAReplacementThatKeepsOldPodsHasAStandIn(t *testing.T) {
	deployment := func(app, strategy string) appsv1.Deployment {
		typed, _ := kube.As[appsv1.Deployment](deploymentOf(4, strategy))
		typed.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
		return typed
	}
	old := deployment("a", "")
	if set := StandIn(old, deployment("b", ""), "widgets"); *set.Spec.Replicas != 3 || len(old.Spec.Selector.MatchLabels) != 1 {
		t.Errorf("got %d replicas, and the old selector %v", *set.Spec.Replicas, old.Spec.Selector)
	}
	if StandIn(old, deployment("a", ""), "widgets") != nil || StandIn(old, deployment("b", "type: Recreate"), "widgets") != nil {
		t.Error("an update in place, or one under Recreate, has a stand-in")
	}
}
