package catalog

import (
	"bufio"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
)

const ignoreFileName = ".indexignore"

// readIgnoreFile turns the gitignore-style lines of the file in dir into
// patterns from the catalog's root, which is the form that patternmatcher takes.
func readIgnoreFile(dir string, content io.Reader) ([]string, error) {
	var patterns []string
	lines := bufio.NewScanner(content)
	for lines.Scan() {
		line := strings.TrimSpace(lines.Text())
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		line, keep := strings.CutPrefix(line, "!")
		line, onlyFolders := strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if onlyFolders {
			line += "/*"
		}
		line = path.Join(dir, strings.TrimPrefix(line, "/"))
		if keep {
			line = "!" + line
		}
		patterns = append(patterns, line)
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	_, err := patternmatcher.New(patterns)
	return patterns, err
}

// ignored applies the patterns of every folder above the file, outermost first, so that the nearest has the last word.
func ignored(file string, patternsByDir map[string][]string) (bool, error) {
	var patterns []string
	for dir := path.Dir(file); ; dir = path.Dir(dir) {
		patterns = slices.Concat(patternsByDir[dir], patterns)
		if dir == path.Dir(dir) {
			break
		}
	}
	return patternmatcher.MatchesOrParentMatches(file, patterns)
}
