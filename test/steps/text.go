package steps

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cucumber/godog"
)

// Parts of step patterns. Each has one group.
const (
	// quoted matches "text".
	quoted = `"([^"]*)"`
	// quotedList matches "a", 'b with "quotes"' and "c". unquote takes it apart.
	quotedList = `((?:"[^"]*"|'[^']*')(?:(?:, | and | or )(?:"[^"]*"|'[^']*'))*)`
	// commandLine matches a shell command in backquotes.
	commandLine = "`([^`]*)`"
)

var quotation = regexp.MustCompile(`"[^"]*"|'[^']*'`)

func unquote(list string) []string {
	items := quotation.FindAllString(list, -1)
	for i, item := range items {
		items[i] = item[1 : len(item)-1]
	}
	return items
}

// containsAll checks text, which its error calls what, against a quotedList.
func containsAll(what, text, list string) error {
	for _, part := range unquote(list) {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
	return nil
}

// containsNone is the opposite of containsAll.
func containsNone(what, text, list string) error {
	for _, part := range unquote(list) {
		if at := strings.Index(text, part); at >= 0 {
			return fmt.Errorf("%s holds %q:\n%s", what, part, text[max(0, at-500):min(len(text), at+500)])
		}
	}
	return nil
}

// records turns each row of a table into a map from the headings in its first row.
func records(table *godog.Table) []map[string]string {
	var all []map[string]string
	for _, row := range table.Rows[1:] {
		record := map[string]string{}
		for i, cell := range row.Cells {
			record[table.Rows[0].Cells[i].Value] = cell.Value
		}
		all = append(all, record)
	}
	return all
}
