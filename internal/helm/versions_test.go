package helm

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// parseVersions numbers the words from 1. Each is a status, with + if it succeeded and ! if Helm's command made it.
func parseVersions(text string) (all versions) {
	for i, word := range strings.Fields(text) {
		labels := map[string]string{
			"version": strconv.Itoa(i + 1), "status": strings.TrimRight(word, "+!"),
			succeededLabel: strconv.FormatBool(strings.Contains(word, "+")),
		}
		if strings.Contains(word, "!") {
			labels[writtenAsLabel] = "1"
		}
		all = append(all, version{&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}}})
	}
	return all
}

func numbers(all versions) string {
	var words []string
	for _, v := range all {
		words = append(words, strconv.Itoa(v.number()))
	}
	return strings.Join(words, " ")
}

func TestWhichVersionsCount(t *testing.T) {
	for _, test := range []struct{ stored, live, expired string }{
		{"", "", ""},
		{"pending-install", "1", ""},
		{"superseded+ superseded+ deployed+", "3", "1"},
		{"deployed+ deployed", "1 2", ""},
		{"superseded+ superseded superseded deployed", "1 4", "2"},
		{"superseded+ deployed+ pending-rollback+!", "2", "1"},
		{"superseded+ superseded deployed+!", "1 2", ""},
		{"superseded+ superseded failed+! deployed", "1 4", "2"},
		{"superseded+ uninstalling+", "", ""},
		{"uninstalled+ deployed", "1 2", ""},
	} {
		all := parseVersions(test.stored)
		if live, expired := numbers(all.live()), numbers(all.expired(1)); live != test.live || expired != test.expired {
			t.Errorf("%q: live %q and expired %q, want %q and %q", test.stored, live, expired, test.live, test.expired)
		}
	}
}

func TestOnlyTheNewestVersionIsDeployed(t *testing.T) {
	for stored, want := range map[string]string{
		"pending-install":                  "[deployed]",
		"deployed+ deployed":               "[superseded deployed]",
		"deployed+ pending-upgrade failed": "[superseded superseded deployed]",
		"failed deployed+! superseded+":    "[failed superseded deployed]",
		"uninstalled+ pending-install":     "[uninstalled deployed]",
	} {
		all := parseVersions(stored)
		var got []any
		for _, v := range all {
			got = append(got, all.wantedStatus(v))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, want %s", stored, got, want)
		}
	}
}
