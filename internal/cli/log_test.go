package cli

import (
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/klog/v2"
)

func TestEveryLoggerPassesTheSink(t *testing.T) {
	var out strings.Builder
	logTo(&out)
	t.Cleanup(func() { logTo(os.Stderr); _ = setVerbosity(0) })
	if err := setVerbosity(10); err != nil {
		t.Fatal(err)
	}
	klog.Background().Error(errors.New(`Get "https://me:hunter2@a": bad`), "first", "token", "hunter2")
	klog.Warningf("second --password=hunter2\n::error::\u202e")
	slog.Info("third", "apiKey", "hunter2")
	klog.Background().V(7).Info("fourth")
	klog.Background().V(8).Info("Request Body", "body", "hunter2")

	logged := out.String()
	if regexp.MustCompile("hunter2|::error|\u202e").MatchString(logged) {
		t.Errorf("got:\n%s", logged)
	}
	for _, message := range []string{"first", "second", "third", "fourth"} {
		if strings.Count(logged, message) != 1 {
			t.Errorf("want %s once, in:\n%s", message, logged)
		}
	}
}
