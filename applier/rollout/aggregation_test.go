package rollout

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFeedersAmong(t *testing.T) {
	// "a>b" is a role that feeds b. A role with a capital letter aggregates.
	for given, want := range map[string]string{
		"A b>A c": "b", "A B>A c>B": "B c", "A>A b": "", "a>B": "", "A>B B>A": "", "A>B B>A c": "A B", "": "",
	} {
		var roles []rbacv1.ClusterRole
		for word := range strings.FieldsSeq(given) {
			name, fed, _ := strings.Cut(word, ">")
			role := rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"feeds": fed}}}
			if name == strings.ToUpper(name) {
				role.AggregationRule = &rbacv1.AggregationRule{
					ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"feeds": name}}},
				}
			}
			roles = append(roles, role)
		}
		if got := strings.Join(feedersAmong(roles), " "); got != want {
			t.Errorf("%q: got %q, want %q", given, got, want)
		}
	}
}
