package rollout

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestAServiceNeverCutsOffThePodsThatAnswer(t *testing.T) {
	service := func(app string, port int32, target string) corev1.ServiceSpec {
		return corev1.ServiceSpec{Selector: map[string]string{"app": app}, Ports: []corev1.ServicePort{{Port: port, TargetPort: intstr.Parse(target)}}}
	}
	pod := func(name string, port int32) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: name, ContainerPort: port}}}}}
	}
	for name, test := range map[string]struct {
		current, wanted corev1.ServiceSpec
		old, next       corev1.PodSpec
		before, after   string
		gap             int32
	}{
		"another selector":      {service("a", 443, "9443"), service("b", 443, "9443"), pod("", 0), pod("", 0), "a 443:9443", "b 443:9443", 0},
		"another target":        {service("a", 443, "9443"), service("a", 443, "8443"), pod("", 9443), pod("", 8443), "a 443:9443", "a 443:8443", 443},
		"with a name in common": {service("a", 443, "9443"), service("a", 443, "8443"), pod("hook", 9443), pod("hook", 8443), "a 443:hook", "a 443:8443", 0},
		"already by that name":  {service("a", 443, "hook"), service("a", 443, "8443"), pod("hook", 9443), pod("hook", 8443), "a 443:hook", "a 443:8443", 0},
		"a name that misleads":  {service("a", 443, "9443"), service("a", 443, "8443"), pod("hook", 8080), pod("hook", 8443), "a 443:9443", "a 443:8443", 443},
		"only a new name":       {service("a", 443, "9443"), service("a", 443, "hook"), pod("", 9443), pod("hook", 9443), "a 443:9443", "a 443:hook", 0},
		"a renamed port":        {service("a", 443, "old"), service("a", 443, "new"), pod("old", 9443), pod("new", 9443), "a 443:9443", "a 443:new", 0},
		"target and selector":   {service("a", 443, "9443"), service("b", 443, "8443"), pod("", 0), pod("", 0), "a 443:9443", "b 443:8443", 0},
		"another port":          {service("a", 443, "9443"), service("a", 9443, "9443"), pod("", 0), pod("", 0), "a 9443:9443 443:9443", "a 9443:9443 443:9443", 0},
		"port and target":       {service("a", 443, "443"), service("a", 9443, "9443"), pod("", 0), pod("", 0), "a 9443:9443 443:443", "a 9443:9443 443:9443", 443},
	} {
		b := bridge{current: test.current, wanted: test.wanted, pods: []corev1.Pod{{Spec: test.old}}, next: corev1.PodTemplateSpec{Spec: test.next}}
		b.next.Labels = test.wanted.Selector
		show := func(spec corev1.ServiceSpec) string {
			words := []string{spec.Selector["app"]}
			for _, port := range spec.Ports {
				words = append(words, fmt.Sprintf("%d:%s", port.Port, port.TargetPort.String()))
			}
			return strings.Join(words, " ")
		}
		before, gap := b.interim(false)
		after, _ := b.interim(true)
		if show(before) != test.before || show(after) != test.after || gap != test.gap {
			t.Errorf("%s: got %q, then %q, with a gap at %d", name, show(before), show(after), gap)
		}
	}
}
