package extension

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// repository has a.example/demo at 1.0.0 to 1.3.0. Each tag has the digest "new-VERSION", and "old-VERSION" is gone.
type repository struct{ down bool }

var errDown = errors.New("it is down")

func (r repository) Releases(context.Context, Listing) (releases []catalog.Release, _ error) {
	if r.down {
		return nil, errDown
	}
	for _, text := range []string{"1.3.0", "1.2.0", "1.1.0", "1.0.0"} {
		version, _ := catalog.ParseVersion(text)
		releases = append(releases, catalog.Release{Version: version, Reference: "a.example/demo:" + text})
	}
	return releases, nil
}

func (r repository) Resolve(_ context.Context, reference string, _ time.Duration) (string, error) {
	if r.down {
		return "", errDown
	}
	return strings.Replace(reference, ":", "@new-", 1), nil
}

func (r repository) Fetch(_ context.Context, image string) (registry.Fetched, error) {
	version, has := strings.CutPrefix(revision.DigestOf(image), "new-")
	if r.down || !has {
		return registry.Fetched{}, errors.New("not found")
	}
	return registry.Fetched{Version: version, Member: catalog.Member{Bundle: &catalog.Bundle{}}}, nil
}

// gathered is for an extension that has run these digests, the last of which is installed. Unless it has been edited,
// its source led to them.
func gathered(t *testing.T, from Sources, source v1.SourceConfig, edited bool, ran ...string) Facts {
	ext := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: "demo"}, Spec: v1.ClusterExtensionSpec{Source: source}}
	ext.Labels = map[string]string{v1.WaveLabel: "1"}
	hash, _ := applier.Config{}.Hash()
	intent := revision.Intent{Source: sourceDigest(ext)}
	if edited {
		intent.Source = "another"
	}
	var history revision.History
	for i, digest := range ran {
		_, version, _ := strings.Cut(digest, "-")
		rev := &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{
			Revision: int64(i + 1), LifecycleState: v1.LifecycleStateActive, Key: v1.RevisionKey{BundleDigest: digest, ConfigHash: hash},
			Source: v1.RevisionSource{Image: "a.example/demo@" + digest},
		}}
		rev.ResourceVersion, rev.Annotations = "1", map[string]string{
			v1.PackageNameAnnotation: "demo", v1.BundleNameAnnotation: "demo.v" + version, v1.BundleVersionAnnotation: version,
			v1.BundleReferenceAnnotation: "a.example/demo:" + version, v1.IntentAnnotation: intent.String(),
		}
		rev.Status.Conditions = condition.With(nil, 0, condition.True(v1.TypeSucceeded, v1.ReasonSucceeded, ""),
			condition.True(v1.TypeProgressing, v1.ReasonSucceeded, ""), condition.True(v1.TypeAvailable, v1.ReasonProbesSucceeded, ""))
		history = append(history, rev)
	}
	from.Links = linked{}
	return Gather(t.Context(), from, ext, history, time.Now())
}

func wayOf(facts Facts) string {
	if facts.Problem != nil {
		return facts.Problem.Error()
	}
	return fmt.Sprint(facts.Next.Digest(), " ", facts.Next.Path)
}

func chartAt(source v1.ChartSource) v1.SourceConfig {
	source.Repository, source.Name = "oci://a.example", "demo"
	return v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: &source}
}

func TestWhereAChartSourceLeads(t *testing.T) {
	const minor = v1.ChartStepMinor
	for name, test := range map[string]struct {
		source    v1.ChartSource
		ran, want string
		down      bool
	}{
		"an install":                         {want: "new-1.3.0 [1.3.0]"},
		"steps to a version":                 {source: v1.ChartSource{Version: "1.2.0", Step: minor}, ran: "old-1.0.0", want: "new-1.1.0 [1.1.0 1.2.0]"},
		"steps wait for the list":            {source: v1.ChartSource{Version: "1.2.0", Step: minor}, ran: "old-1.0.0", down: true, want: "it is down"},
		"a version that was published again": {ran: "old-1.3.0", want: "old-1.3.0 [1.3.0]"},
		"back, with no repository":           {source: v1.ChartSource{Version: "v1.0.0"}, ran: "old-1.0.0 old-1.1.0", down: true, want: "old-1.0.0 [1.0.0]"},
		"a digest accepts the new content":   {source: v1.ChartSource{Digest: "new-1.3.0"}, ran: "old-1.3.0", want: "new-1.3.0 [1.3.0]"},
		"steps to a digest":                  {source: v1.ChartSource{Digest: "new-1.2.0", Step: minor}, ran: "old-1.0.0", want: "new-1.1.0 [1.1.0 1.2.0]"},
		"at rest at a digest":                {source: v1.ChartSource{Digest: "old-1.1.0"}, ran: "old-1.1.0", down: true, want: "old-1.1.0 [1.1.0]"},
		"no step to a digest that is gone":   {source: v1.ChartSource{Version: "1.2.0", Digest: "old-1.2.0", Step: minor}, ran: "old-1.0.0", want: "looking for spec.source.chart.digest: not found"},
		"the digest of another version":      {source: v1.ChartSource{Version: "1.2.0", Digest: "new-1.1.0"}, want: "is that of version 1.1.0"},
	} {
		from := repository{test.down}
		if got := wayOf(gathered(t, Sources{Images: from, Charts: from}, chartAt(test.source), true, strings.Fields(test.ran)...)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAPinnedPatchIsTakenThoughThereIsANewerOne(t *testing.T) {
	var releases []catalog.Release
	for text := range strings.FieldsSeq("1.3.0 1.2.1 1.2.0 1.1.1 1.1.0") {
		version, _ := catalog.ParseVersion(text)
		releases = append(releases, catalog.Release{Version: version, Reference: text})
	}
	source := &v1.ChartSource{HopDigests: []v1.HopDigest{{Version: "v1.2.0"}, {Version: "1.1.0"}}, SkipVersions: []string{"1.1.0"}}
	var got []string
	for _, release := range (chartChooser{source: source}).preferPinned(releases) {
		got = append(got, release.Reference)
	}
	if want := "1.3.0 1.2.0 1.1.1 1.1.0"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWhereACatalogsDigestLeads(t *testing.T) {
	for name, test := range map[string]struct{ version, digest, ran, want string }{
		"an install":                      {digest: "new-1.1.0", want: "new-1.1.0 [1.1.0]"},
		"through the hops":                {digest: "new-1.2.0", ran: "old-1.0.0", want: "new-1.1.0 [1.1.0 1.2.0]"},
		"through hops outside a version":  {version: "1.3.0", digest: "new-1.3.0", ran: "old-1.0.0", want: "new-1.1.0 [1.1.0 1.2.0 1.3.0]"},
		"not through a hole in the range": {version: "!=1.1.0", digest: "new-1.2.0", ran: "old-1.0.0", want: "not a direct upgrade"},
		"published again":                 {version: "1.2.0", digest: "old-1.2.0", ran: "old-1.0.0", want: "digest is old-1.2.0, but demo 1.2.0 is the image a.example/demo@new-1.2.0"},
		"published again since it ran":    {version: "1.2.0", digest: "old-1.2.0", ran: "old-1.2.0", want: "old-1.2.0 [1.2.0]"},
		"the new content is accepted":     {version: "1.2.0", digest: "new-1.2.0", ran: "old-1.2.0", want: "new-1.2.0 [1.2.0]"},
		"back to what ran":                {digest: "old-1.0.0", ran: "old-1.0.0 old-1.1.0", want: "old-1.0.0 [1.0.0]"},
		"not back to other content":       {version: "1.0.0", digest: "new-1.0.0", ran: "old-1.0.0 old-1.1.0", want: "older than the installed"},
		"the digest of another version":   {version: "1.2.0", digest: "new-1.1.0", want: "the digest does not match"},
	} {
		for _, separator := range []string{":", "@new-"} {
			main := listed(t, "main", 0, "1.0.0", "1.1.0", "1.2.0", "1.3.0")
			for i, b := range main.Index.Packages["demo"].Bundles {
				main.Index.Packages["demo"].Bundles[i].Image = "a.example/demo" + separator + b.Version.String()
			}
			from := Sources{Images: repository{}, Catalogs: func(context.Context) ([]catalog.Listed, error) { return []catalog.Listed{main}, nil }}
			source := v1.SourceConfig{Catalog: &v1.CatalogFilter{PackageName: "demo", Version: test.version, Digest: test.digest}}
			if got := wayOf(gathered(t, from, source, true, strings.Fields(test.ran)...)); !strings.Contains(got, test.want) {
				t.Errorf("%s, with %q: got %q, want %q", name, separator, got, test.want)
			}
		}
	}
}

func TestAChartAtRestIsReadyWithoutItsRepository(t *testing.T) {
	from := Sources{Images: repository{true}, Charts: repository{true}, Policies: policy.Read([]v1.ClusterRolloutPolicy{{}})}
	facts := gathered(t, from, chartAt(v1.ChartSource{}), false, "old-1.0.0")
	decision := Plan(facts)
	status := Status(facts, decision, applier.Result{History: facts.History})
	got := fmt.Sprint(condition.Of(status.Conditions, v1.TypeReady).Status, " ", condition.Of(status.Conditions, v1.TypeUpgradeAvailable).Status, " ",
		status.Change(v1.ChangeUpgrade).State, " ", status.Warnings, " ", decision.Targets[0].Key.BundleDigest, " ", facts.Request(decision).Undecided)
	if want := "True Unknown Resolving [polling for new versions: it is down] old-1.0.0 true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALaterWaveGetsTheChartThatAnEarlierOneRuns(t *testing.T) {
	var canary v1.ClusterExtension
	stamp := revision.Stamp{Bundle: revision.Bundle{Reference: "a.example/demo:1.3.0", Image: "a.example/demo@new-1.3.0-as-tried"}}
	canary.Annotations = map[string]string{v1.InstalledBundleAnnotation: stamp.String()}
	from := Sources{
		Images: repository{}, Charts: repository{}, Policies: policy.Read([]v1.ClusterRolloutPolicy{{}}),
		Extensions: func(context.Context) ([]v1.ClusterExtension, error) { return []v1.ClusterExtension{canary}, nil },
	}
	if got := wayOf(gathered(t, from, chartAt(v1.ChartSource{}), false, "old-1.0.0")); got != "new-1.3.0-as-tried [1.3.0]" {
		t.Errorf("got %q", got)
	}
}
