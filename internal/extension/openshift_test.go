package extension

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

func TestIncompatibleWithNextOpenShift(t *testing.T) {
	for _, test := range []struct {
		maximum, running string
		want             bool
	}{
		{"4.19", "4.18.3", false}, {"4.18", "4.18.3", true}, {"4.18", "4.18.0-rc.1", true}, {"4.9", "4.10.0", true},
		{"4.10", "4.9.0", false}, {"5.0", "4.22.1", false}, {"4.23", "4.22.1", false}, {"5.0", "4.23.0", true},
		{"4.23", "5.0.0", true}, {"5.1", "4.23.0", false}, {"soon", "4.18.3", true}, {"4", "4.18.3", true},
	} {
		got := withNextOpenShift("demo", test.maximum, version.MustParseMajorMinor(test.running))
		if (got.Status == metav1.ConditionTrue) != test.want {
			t.Errorf("%+v: got %s, %s", test, got.Status, got.Message)
		}
	}
}
