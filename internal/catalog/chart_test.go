package catalog

import (
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestTheWayThroughAChartsReleases(t *testing.T) {
	version := func(text string) *Version {
		if text == "" {
			return nil
		}
		parsed, err := ParseChartVersion(text)
		if err != nil {
			t.Fatal(err)
		}
		return &parsed
	}
	var releases []Release
	for text := range strings.FieldsSeq("1.0.0 v1.0.1 1.1.0 1.1.1 1.1.2-rc.1 1.2.0 1.10.0 1.10.1+b 2.0.0 2.1.0-rc.1") {
		releases = append(releases, Release{Version: *version(text)})
	}
	releases = SortReleases(releases)
	for name, test := range map[string]struct {
		versions, installed, begun, skip, failed string
		minor                                    bool
		want                                     string
	}{
		"the newest release":                  {want: "2.0.0"},
		"a pre-release by name":               {versions: "2.1.0-rc.1", want: "2.1.0-rc.1"},
		"a leading v":                         {versions: "v1.0.1", want: "1.0.1"},
		"a build":                             {versions: "1.10.1", want: "1.10.1+b"},
		"a first install takes no steps":      {minor: true, want: "2.0.0"},
		"directly":                            {installed: "1.0.0", versions: "1.x", want: "1.10.1+b"},
		"each minor's newest patch":           {installed: "1.0.0", minor: true, want: "1.0.1 1.1.1 1.2.0 1.10.1+b 2.0.0"},
		"steps below the range":               {installed: "1.0.1", minor: true, versions: "1.10.0", want: "1.1.1 1.2.0 1.10.0"},
		"the range picks the patch":           {installed: "1.0.1", minor: true, versions: "<=1.2.0 !=1.1.1", want: "1.1.0 1.2.0"},
		"no step through a hole in the range": {installed: "1.0.1", minor: true, versions: "!=1.2.0", want: "1.1.1"},
		"a skipped patch has a stand-in":      {installed: "1.0.1", minor: true, versions: "<=1.2", skip: "v1.1.1", want: "1.1.0 1.2.0"},
		"a skipped minor is left out":         {installed: "1.1.1", minor: true, versions: "<=1.10.0", skip: "1.2.0", want: "1.10.0"},
		"a failed step has none":              {installed: "1.0.1", minor: true, versions: "<=1.2", failed: "1.1.1", want: "1.2.0"},
		"a late patch calls no rollout back":  {installed: "1.0.0", begun: "1.1.1", minor: true, versions: "<=1.2", want: "1.1.1 1.2.0"},
		"at rest":                             {installed: "2.0.0", want: "2.0.0"},
		"a skipped version that runs stays":   {installed: "2.0.0", skip: "2.0.0", want: "2.0.0"},
		"a withdrawn version stays":           {installed: "3.0.0", want: ""},
		"a pre-release stays":                 {installed: "2.1.0-rc.1", want: "2.1.0-rc.1"},
		"down by name":                        {installed: "2.0.0", minor: true, versions: "1.1.0", want: "1.1.0"},
		"not down by a range":                 {installed: "2.0.0", versions: "1.1.x", want: `1.1.1 is older than the installed 2.0.0; set version to "1.1.1" to downgrade`},
		"skipped by name":                     {versions: "1.2.0", skip: "1.2.0", want: "1.2.0 is in spec.source.chart.skipVersions; remove it there, or ask for another version"},
		"no match":                            {versions: "3.x", want: `no version matches "3.x"; it has 2.1.0-rc.1, 2.0.0, 1.10.1+b, 1.10.0, 1.2.0, 1.1.2-rc.1, 1.1.1, 1.1.0, 1.0.1, 1.0.0`},
	} {
		query, err := ChartQueryFor(&v1.ChartSource{Version: test.versions, SkipVersions: strings.Fields(test.skip)})
		if err != nil {
			t.Fatal(err)
		}
		query.Minor, query.Failed = test.minor, strings.Fields(test.failed)
		query.Installed, query.Begun = version(test.installed), version(test.begun)
		route, err := query.Route(releases)
		var got []string
		for _, release := range route {
			got = append(got, release.Version.String())
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
