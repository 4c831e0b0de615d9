package registry

import (
	"strings"
	"testing"
)

func TestBadRegistriesConfNamesTheLineAndNoValue(t *testing.T) {
	for _, line := range []string{"password=ZZpw", "password=1ZZ", `password="a\uZZZZ"`, `insecure="ZZ"`} {
		_, err := parseMirrors("[[registry]]\n" + line + "\n")
		if err == nil || strings.Contains(err.Error(), "Z") || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
