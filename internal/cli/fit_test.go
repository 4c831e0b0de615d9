package cli

import (
	"strings"
	"testing"
)

func TestATableFitsItsTerminal(t *testing.T) {
	for width, want := range map[int]string{
		80: `
NAME      NAMESPACE   AGE   NOTE
widgets   operators   5m    the pod cannot pull its image
gadgets   ops         7d    -`,
		30: `
NAME      NAMESPACE   AGE
widgets   operators   5m
    the pod cannot pull its
    image
gadgets   ops         7d    -`,
		16: `
NAME      NOTE
widgets
    the pod
    cannot pull
    its image
gadgets   -`,
	} {
		table := fittedTable{width: width, spare: []int{2, 1}}
		got := table.lines([][]string{
			{"NAME", "NAMESPACE", "AGE", "NOTE"},
			{"widgets", "operators", "5m", "the pod cannot pull its image"},
			{"gadgets", "ops", "7d", ""},
		})
		if strings.Join(got, "\n") != want[1:] {
			t.Errorf("at %d columns:\n%s", width, strings.Join(got, "\n"))
		}
	}
	if got := wrap("a b c d e f", "", 3); strings.Join(got, "|") != "a b|c d|e f" {
		t.Errorf("three lines became %q", got)
	}
	if got := wrap("first second third fourth last", "", 8); strings.Join(got, "|") != "first …|fourth|last" {
		t.Errorf("five lines became %q", got)
	}
}
