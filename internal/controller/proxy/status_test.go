package proxy

import (
	"errors"
	"fmt"
	"testing"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func TestStatus(t *testing.T) {
	fault := errors.New("fault")
	good := &validated{Candidate: candidate{HTTPProxy: "http://u:hunter2@p:3128"}}
	for name, test := range map[string]struct {
		inEffect *validated
		result   outcome
		// want is the reasons of Available, Progressing and Degraded, and the status of Ready.
		want string
	}{
		"the first probe":  {nil, outcome{probing: true}, "/Validating//False"},
		"never valid":      {nil, outcome{invalid: fault}, "NeverValid/Blocked/InvalidProxyConfig/False"},
		"in effect":        {good, outcome{}, "Succeeded/Succeeded/AsExpected/True"},
		"a bad edit":       {good, outcome{invalid: fault}, "Succeeded/Blocked/InvalidProxyConfig/False"},
		"a failed probe":   {good, outcome{failed: fault}, "Succeeded/Retrying/InvalidProxyConfig/False"},
		"unreadable facts": {good, outcome{unreadableFacts: fault}, "Succeeded/Succeeded/ClusterFactsUnreadable/True"},
	} {
		status := statusFor(&apiv1.ClusterProxy{}, test.inEffect, test.result)
		reason := func(conditionType string) string { return condition.Of(status.Conditions, conditionType).Reason }
		got := fmt.Sprintf("%s/%s/%s/%s", reason(apiv1.TypeAvailable), reason(apiv1.TypeProgressing),
			reason(apiv1.TypeDegraded), condition.Of(status.Conditions, apiv1.TypeReady).Status)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if test.inEffect != nil && status.HTTPProxy != p {
			t.Errorf("%s: status has the proxy %q", name, status.HTTPProxy)
		}
	}
}
