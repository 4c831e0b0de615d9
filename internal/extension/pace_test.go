package extension

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// under adds the policy "night". It admits the changes with these ids.
func under(windows []v1.RolloutWindow, admitted ...string) func(*Facts) {
	return func(f *Facts) {
		object := v1.ClusterRolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "night"}, Spec: v1.ClusterRolloutPolicySpec{Windows: windows}}
		for _, id := range admitted {
			kind := map[bool]v1.ChangeKind{true: v1.ChangeProxy, false: v1.ChangeUpgrade}[id == f.ProxyDigest]
			object.Status.Changes = append(object.Status.Changes, v1.PacedChange{Kind: kind, Admitted: map[string]string{"widgets": id}})
		}
		f.Policies = append(f.Policies, policy.Read([]v1.ClusterRolloutPolicy{object})...)
	}
}

func closed(f *Facts) {
	under([]v1.RolloutWindow{{Schedule: fmt.Sprintf("0 %d * * *", f.Now.UTC().Add(12*time.Hour).Hour()), Duration: "1h"}}, "2")(f)
}

func risky(f *Facts) { f.Next.Risks = []v1.Risk{{Kind: v1.RiskWebhook, Message: "adds a webhook"}} }

func statusOf(facts Facts) (Decision, v1.ClusterExtensionStatus) {
	decision := Plan(facts)
	return decision, Status(facts, decision, applier.Result{History: facts.History})
}

func TestPace(t *testing.T) {
	queued, invalid := under(nil), under([]v1.RolloutWindow{{Schedule: "soon"}}, "2", "new")
	approved := func(what string) v1.RolloutConfig { return v1.RolloutConfig{ApprovedVersion: what} }
	for name, test := range map[string]struct {
		facts Facts
		// want is the content that gets a revision, what that is on trial for, and the states of the proxy change and of the upgrade.
		want, message string
	}{
		"IfRisky with no risk":   {factsOf(ifRisky, "2/a", "1/a good"), "2/a [Upgrade] Done RollingOut", ""},
		"IfRisky with one":       {factsOf(ifRisky, "2/a", "1/a good").with(risky), "2/a pending [] Done Held", ""},
		"a risk under Automatic": {factsOf(automatic, "2/a", "1/a good").with(risky), "2/a [Upgrade] Done RollingOut", ""},

		"a window holds an upgrade":        {factsOf(automatic, "2/a", "1/a good").with(closed), "1/a [] Done AwaitingWindow", "2.0.0 waits for a window of ClusterRolloutPolicy night, which opens"},
		"and one that has no risk":         {factsOf(ifRisky, "2/a", "1/a good").with(closed), "1/a [] Done AwaitingWindow", ""},
		"but no first install":             {factsOf(automatic, "2/a").with(closed), "2/a []", ""},
		"nor an edit":                      {factsOf(automatic, "2/a", "1/a good edited").with(closed), "2/a [] Done Held", ""},
		"nor its further hops":             {factsOf(automatic, "2/a", "1/a good since-long asked to=3").with(closed), "2/a [] Done Held", ""},
		"only what comes after those":      {factsOf(automatic, "2/a", "1/a good asked to=1").with(closed), "1/a [] Done AwaitingWindow", ""},
		"a config goes past the upgrade":   {factsOf(automatic, "2/b", "1/a good").with(closed), "1/b [] Done AwaitingWindow", ""},
		"an approval is asked at once":     {factsOf(manual, "2/a", "1/a good").with(closed), "2/a pending [] Done Held", ""},
		"and what is approved goes":        {factsOf(manual, "2/a", "1/a good", "2/a approved").with(closed), "2/a [] Done Held", ""},
		"by its version":                   {factsOf(approved("2.0.0"), "2/a", "1/a good").with(closed), "2/a [] Done Held", ""},
		"or by its digest":                 {factsOf(approved("2"), "2/a", "1/a good").with(closed), "2/a [] Done Held", ""},
		"but not by another's":             {factsOf(approved("1.0.0"), "2/a", "1/a good").with(closed), "1/a [] Done AwaitingWindow", ""},
		"a rollback goes at once":          {factsOf(v1.RolloutConfig{PinnedRevision: 1}, "", "1/a good archived", "2/a good").with(closed), "1/a [] Done", ""},
		"a revision is no permission":      {factsOf(automatic, "2/a", "1/a good", "2/a failing").with(closed), "1/a [] Done AwaitingWindow", ""},
		"a bundle that cannot be read":     {factsOf(automatic, "/a", "1/a good").with(func(f *Facts) { f.Problem = errors.New("404") }), "1/a [] Done Resolving", "404"},
		"what has begun outlasts a window": {factsOf(automatic, "2/a", "1/a good", "2/a starting tries-upgrade").with(closed), "2/a [Upgrade] Done RollingOut", ""},

		"an upgrade waits for its turn":     {factsOf(automatic, "2/a", "1/a good").with(queued), "1/a [] Done AwaitingTurn", "waits for its turn under ClusterRolloutPolicy night"},
		"and goes when it has it":           {factsOf(automatic, "2/a", "1/a good").with(under(nil, "2")), "2/a [Upgrade] Done RollingOut", ""},
		"which is not another bundle's":     {factsOf(automatic, "3/a", "1/a good").with(under(nil, "2")), "1/a [] Done AwaitingTurn", ""},
		"every policy must admit it":        {factsOf(automatic, "2/a", "1/a good").with(under(nil, "2")).with(queued), "1/a [] Done AwaitingTurn", ""},
		"an invalid policy holds it":        {factsOf(automatic, "2/a", "1/a good").with(invalid), "1/a [] Done AwaitingTurn", "until ClusterRolloutPolicy night is corrected: spec.windows[0]"},
		"it brings no proxy that waits":     {factsOf(automatic, "2/a", "1/a good old-proxy").with(under(nil, "2")), "none [] AwaitingTurn Resolving", "waits for the proxy change"},
		"an upgrade that fails":             {factsOf(automatic, "2/a", "1/a good", "2/a stalled tries-upgrade").with(queued), "2/a [Upgrade] Done Failed", "ImagePullBackOff"},
		"its successor needs no turn":       {factsOf(automatic, "3/a", "1/a good", "2/a stalled tries-upgrade").with(queued), "3/a [Upgrade] Done Failed", ""},
		"an automatic rollback still halts": {factsOf(rollsBack, "2/a", "2/a late archived", "1/a good left=2/a tries-upgrade").with(queued), "1/a [Upgrade] Done Failed", "missed its deadline"},
		"an edit that fails halts nothing":  {factsOf(automatic, "2/a", "1/a good edited", "2/a stalled").with(queued), "2/a [] Done Held", ""},

		"a proxy waits for its turn":           {factsOf(automatic, "1/a", "1/a good old-proxy").with(queued), "none [] AwaitingTurn", "the proxy change waits for its turn"},
		"but for no window":                    {factsOf(automatic, "1/a", "1/a good old-proxy").with(under([]v1.RolloutWindow{{Schedule: "0 0 29 2 *", Duration: "1s"}}, "new")), "1/a [Proxy] RollingOut", ""},
		"an edit brings it along":              {factsOf(automatic, "1/b", "1/a good old-proxy").with(queued), "1/b [] AwaitingTurn", ""},
		"it breaks a healthy extension":        {factsOf(automatic, "1/a", "1/a good old-proxy", "1/a stalled tries-proxy").with(queued), "1/a [Proxy] Failed", "ImagePullBackOff"},
		"or does soon after":                   {factsOf(automatic, "1/a", "1/a good tries-proxy crashing").with(queued), "1/a [Proxy] Failed", "CrashLoopBackOff"},
		"a crash an hour on is not its fault":  {factsOf(automatic, "1/a", "1/a good since-long tries-proxy crashing").with(queued), "1/a [Proxy] Done", ""},
		"its revert needs no turn":             {factsOf(automatic, "1/a", "1/a good", "1/a stalled tries-proxy old-proxy").with(queued), "1/a [Proxy] Failed", ""},
		"it meets a broken extension":          {factsOf(automatic, "1/a", "1/a good crashing old-proxy").with(under(nil, "new")), "1/a [] Held", ""},
		"or a failed rollout":                  {factsOf(automatic, "1/b", "1/a good old-proxy", "1/b stalled old-proxy").with(under(nil, "new")), "1/b [] Held", ""},
		"a rollout under way is not broken":    {factsOf(automatic, "1/b", "1/a good old-proxy", "1/b starting old-proxy").with(under(nil, "new")), "1/b [Proxy] RollingOut", ""},
		"so an upgrade after it is on trial":   {factsOf(automatic, "2/a", "1/a good old-proxy", "1/a starting tries-proxy").with(under(nil, "2")), "2/a [Proxy Upgrade] RollingOut RollingOut", ""},
		"another change's checks do not count": {factsOf(automatic, "1/b", "1/a good", "1/b failing blocked tries-proxy").with(queued), "1/b [] Done", ""},
		"but its own do":                       {factsOf(automatic, "1/a", "1/a good old-proxy", "1/a failing blocked tries-proxy").with(queued), "1/a [Proxy] Failed", "a collision"},
		"a pause halts nothing":                {factsOf(paused, "1/a", "1/a good old-proxy", "1/a stalled tries-proxy").with(queued), "1/a [Proxy] Held", ""},
	} {
		plan, status := statusOf(test.facts)
		got, messages := "none []", ""
		if next := plan.Targets[0]; !next.KeepsProxy {
			got = fmt.Sprint(next.Content(), map[bool]string{true: " pending ", false: " "}[next.Pending], next.Intent.Tries)
		}
		for _, change := range status.Changes {
			got, messages = got+" "+string(change.State), messages+change.Message
			if waits := change.State == v1.ChangeAwaitingWindow; waits != (change.Until != nil) || waits && !change.Until.After(test.facts.Now) {
				t.Errorf("%s: it is %s until %v", name, change.State, change.Until)
			}
		}
		if got != test.want || !strings.Contains(messages, test.message) {
			t.Errorf("%s:\n got %s with %q\nwant %s with %q", name, got, messages, test.want, test.message)
		}
	}
}

func TestWhereAChangeBegan(t *testing.T) {
	for name, test := range map[string]struct {
		facts         Facts
		content, want string
	}{
		"an edit":                         {factsOf(automatic, "2/a", "1/a good edited").with(toThree), "2/a", "1/a to 3.0.0, asked"},
		"its next hop":                    {factsOf(automatic, "3/a", "2/a good asked from=1/a to=3"), "3/a", "1/a to 3.0.0, asked"},
		"a catalog's next hop":            {factsOf(automatic, "3/a", "2/a good from=1/a to=3"), "3/a", "1/a to 3.0.0"},
		"unless the last has run a while": {factsOf(automatic, "3/a", "2/a good since-long from=1/a to=3"), "3/a", "2/a to 3.0.0"},
		"each approval is a change":       {factsOf(manual, "3/a", "2/a good asked from=1/a to=3"), "3/a", "2/a to 3.0.0, asked"},
		"a proxy change is none":          {factsOf(automatic, "3/a", "3/a good old-proxy asked from=1/a to=3"), "3/a", "1/a to 3.0.0, asked"},
		"a config":                        {factsOf(automatic, "3/b", "3/a good from=1/a to=3"), "3/b", "3/a to 3.0.0"},
		"a former config, past a window":  {factsOf(automatic, "2/a", "1/a good archived", "1/b good from=1/a").with(closed), "1/a", "1/b to "},
		"a rollback":                      {factsOf(v1.RolloutConfig{PinnedRevision: 1}, "", "2/a good archived from=1/a", "3/a good from=2/a"), "2/a", "1/a to 3.0.0, asked"},
	} {
		targets := Plan(test.facts).Targets
		intent := targets[slices.IndexFunc(targets, func(target revision.Target) bool { return target.Content() == content(test.content) })].Intent
		got := intent.Origin + " to " + intent.Destination + map[bool]string{true: ", asked"}[intent.Asked]
		if got != test.want || intent.Source != sourceDigest(test.facts.Extension) {
			t.Errorf("%s: got %q with the source %q, want %q", name, got, intent.Source, test.want)
		}
	}
}

func TestHealth(t *testing.T) {
	failing := func(problem error) func(*Facts) { return func(f *Facts) { f.Problem = problem } }
	for name, test := range map[string]struct {
		facts Facts
		// want is the condition that is True, or else Waiting, and then Ready's reason and a part of its message.
		want, message string
	}{
		"at rest":                      {factsOf(automatic, "1/a", "1/a good"), "Ready/Succeeded", "runs 1.0.0"},
		"pulling":                      {factsOf(automatic, "/a").with(failing(applier.ErrPulling)), "Reconciling/RollingOut", "waiting for the registry"},
		"no registry":                  {factsOf(automatic, "/a").with(failing(errors.New("refused"))), "Reconciling/Retrying", "refused"},
		"installing":                   {factsOf(automatic, "1/a", "1/a starting"), "Reconciling/RollingOut", ""},
		"an install that fails":        {factsOf(automatic, "1/a", "1/a stalled"), "Stalled/ProbeFailure", "ImagePullBackOff"},
		"an upgrade that fails":        {factsOf(automatic, "2/a", "1/a good", "2/a stalled"), "Stalled/ProbeFailure", "ImagePullBackOff"},
		"its cure is on the way":       {factsOf(automatic, "/", "1/a good", "2/a stalled edited").with(failing(applier.ErrPulling)).with(func(f *Facts) { f.Resolving = true }), "Reconciling/RollingOut", ""},
		"a missed deadline":            {factsOf(automatic, "2/a", "1/a good", "2/a late"), "Stalled/ProgressDeadlineExceeded", "too late"},
		"an automatic rollback":        {factsOf(rollsBack, "2/a", "2/a late archived", "1/a good left=2/a"), "Stalled/RolledBack", ""},
		"a pin":                        {factsOf(v1.RolloutConfig{PinnedRevision: 1}, "", "1/a good archived", "2/a good archived", "1/a good"), "Ready/Succeeded", "runs 1.0.0"},
		"pods are lost":                {factsOf(automatic, "1/a", "1/a good crashing"), "Reconciling/ProbeFailure", "CrashLoopBackOff"},
		"and do not start":             {factsOf(automatic, "1/a", "1/a stalled good crashing"), "Stalled/ProbeFailure", ""},
		"an edit awaits approval":      {factsOf(manual, "2/a", "1/a good edited", "2/a pending"), "Waiting/AwaitingApproval", "revisor approve"},
		"with its risks":               {factsOf(ifRisky, "2/a", "1/a good edited", "2/a pending").with(risky), "Waiting/AwaitingApproval", "adds a webhook"},
		"an offer awaits approval":     {factsOf(manual, "2/a", "1/a good", "2/a pending"), "Ready/Succeeded", "runs 1.0.0; revision 2 awaits approval"},
		"an offer awaits a window":     {factsOf(automatic, "2/a", "1/a good").with(closed), "Ready/Succeeded", "waits for a window"},
		"an offer lacks a dependency":  {factsOf(automatic, "2/a", "1/a good").with(lacking), "Ready/Succeeded", "needs package stores"},
		"an edit lacks a dependency":   {factsOf(automatic, "2/a", "1/a good edited").with(lacking), "Reconciling/Retrying", "needs package stores"},
		"a proxy awaits its turn":      {factsOf(automatic, "1/a", "1/a good old-proxy").with(under(nil)), "Ready/Succeeded", "the proxy change waits"},
		"a pause with nothing to do":   {factsOf(paused, "1/a", "1/a good"), "Ready/Succeeded", "paused"},
		"a pause that holds an edit":   {factsOf(paused, "1/b", "1/a good"), "Waiting/Paused", ""},
		"a pause hides no crash":       {factsOf(paused, "1/a", "1/a good crashing"), "Waiting/ProbeFailure", "CrashLoopBackOff"},
		"nor does an offer that waits": {factsOf(automatic, "2/a", "1/a good crashing").with(closed), "Reconciling/ProbeFailure", "CrashLoopBackOff"},
	} {
		_, status := statusOf(test.facts)
		var verdict string
		var ready metav1.Condition
		for _, c := range status.Conditions {
			if c.Type == v1.TypeReady {
				ready = c
			}
			if c.Status == metav1.ConditionTrue && (c.Type == v1.TypeReady || c.Type == v1.TypeReconciling || c.Type == v1.TypeStalled) {
				verdict += c.Type
			}
		}
		if got := cmp.Or(verdict, "Waiting") + "/" + ready.Reason; got != test.want || !strings.Contains(ready.Message, test.message) {
			t.Errorf("%s:\n got %s with %q\nwant %s with %q", name, got, ready.Message, test.want, test.message)
		}
	}
}

func TestANewSignerIsARisk(t *testing.T) {
	for signers, want := range map[[2]string]string{
		{"", ""}: "[]", {"", "key a"}: "[]", {"key a", "key a"}: "[]",
		{"key a", "key b"}: "[the signer changes from key a to key b]",
		{"key a", ""}:      "[the signer changes from key a to none that is verified]",
	} {
		history := factsOf(ifRisky, "", "1/a", "1.1/a").History
		for i, rev := range history {
			rev.Annotations[v1.SignerAnnotation], rev.Annotations[v1.BundleVersionAnnotation] = signers[i], "1.0.0"
		}
		if risks, err := Risks(Rendered{Revision: history[0]}, Rendered{Revision: history[1]}, nil, nil); err != nil || fmt.Sprint(risks) != want {
			t.Errorf("%q: got %v, %v, want %s", signers, risks, err, want)
		}
	}
}
