package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	texts := map[string]string{}
	for _, page := range slices.Concat(top, docs) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		texts[page] = strings.ReplaceAll(string(text), "\\\n", " ")
	}
	if len(texts) == 0 {
		t.Fatal("the manual is missing")
	}
	return texts
}

func TestTheManualNamesOnlyRealCommandsAndFlags(t *testing.T) {
	invocation := regexp.MustCompile("(?m)(?:^ *|\\$ |`)revisor ([a-z]+)([^`|#\n]*)")
	flag := regexp.MustCompile(`[ \[](--?)([a-zA-Z][a-z-]*)`)
	root := newRootCommand("revisor")
	root.InitDefaultCompletionCmd()
	for page, text := range pages(t) {
		for _, line := range invocation.FindAllStringSubmatch(text, -1) {
			own, passedOn, _ := strings.Cut(line[2], " -- ")
			for name, arguments := range map[string]string{"controller": " " + passedOn, line[1]: own} {
				cmd, _, err := root.Find([]string{name})
				if err != nil {
					t.Errorf("%s: %s: %v", page, line[0], err)
					continue
				}
				cmd.InitDefaultHelpFlag()
				for _, given := range flag.FindAllStringSubmatch(arguments, -1) {
					if cmd.Flags().Lookup(given[2]) == nil && (given[1] == "--" || cmd.Flags().ShorthandLookup(given[2][:1]) == nil) {
						t.Errorf("%s: %s: there is no flag%s", page, line[0], given[0])
					}
				}
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([\w./-]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation := regexp.MustCompile(`[^a-z0-9 _-]`)
	texts := pages(t)
	for page, text := range texts {
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target := page
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			_, err := os.Stat(target)
			if err != nil || found[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(texts[target], -1), func(title []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == found[2]
			}) {
				t.Errorf("%s: %s leads nowhere", page, found[0])
			}
		}
	}
}
