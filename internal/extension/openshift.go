package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/kube/clusterversion"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// judgeOpenShift adds the condition for an installed bundle that has olm.maxOpenShiftVersion, on OpenShift.
func (g *gatherer) judgeOpenShift(ctx context.Context) {
	installed := g.History.Installed()
	if installed == nil {
		return
	}
	var properties []bundle.Property
	_ = json.Unmarshal([]byte(installed.Annotations[v1.PropertiesAnnotation]), &properties) // Most bundles have none.
	maximum := bundle.PlatformOf(properties).MaxOpenShiftVersion
	// OLMv0 goes by the catalog, which can state a limit that was not known when the bundle was built.
	if entry := g.entry(ctx, revision.BundleOf(installed)); entry != nil {
		maximum = cmp.Or(entry.MaxOpenShiftVersion, maximum)
	}
	if maximum == "" {
		return
	}
	if limit, err := version.ParseMajorMinor(maximum); err == nil {
		g.MaxOpenShiftVersion = limit.String()
	}
	desired, err := clusterversion.Read(ctx, g.Get)
	switch running, parseErr := version.ParseMajorMinor(desired); {
	case err != nil:
		g.Conditions = append(g.Conditions, condition.Unknown(v1.TypeIncompatibleWithNextOpenShift, v1.ReasonRetrying,
			"reading OpenShift's version: "+err.Error()))
	case parseErr == nil:
		g.Conditions = append(g.Conditions, withNextOpenShift(revision.BundleOf(installed).Name, maximum, running))
	}
}

// withNextOpenShift is True where OLM would stop the cluster's upgrade to its next minor version.
func withNextOpenShift(name, maximum string, running *version.Version) metav1.Condition {
	const kind = v1.TypeIncompatibleWithNextOpenShift
	limit, err := version.ParseMajorMinor(maximum)
	if err != nil {
		const unreadable = "the olm.maxOpenShiftVersion of %s, %.40q, is no version such as 4.18; " +
			"ask its authors before you upgrade the cluster from %s"
		return condition.True(kind, v1.ReasonMaxOpenShiftVersion, fmt.Sprintf(unreadable, name, maximum, running))
	}
	facts := fmt.Sprintf("%s supports OpenShift up to %s (olm.maxOpenShiftVersion), and the cluster runs %s",
		name, limit, running)
	if asReleased(limit).GreaterThan(asReleased(running)) {
		return condition.False(kind, v1.ReasonAsExpected, facts)
	}
	return condition.True(kind, v1.ReasonMaxOpenShiftVersion,
		facts+"; upgrade the operator before the cluster's next minor version, which Revisor does not stop")
}

// asReleased counts OpenShift 4.23 as 5.0, as OLM does.
func asReleased(minor *version.Version) *version.Version {
	if minor.EqualTo(version.MajorMinor(4, 23)) {
		return version.MajorMinor(5, 0)
	}
	return minor
}
