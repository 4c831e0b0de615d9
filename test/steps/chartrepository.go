package steps

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/cucumber/godog"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// An HTTPS repository serves the folder ${DIR}/repository under /stable. Its CA is in ${DIR}/cas/ca.crt.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^a chart repository at (\w+) with the login "(\w+):([^"]+)"$`, w.serveChartRepository)
		sc.Step(`^the repository lists `+quotedList+`$`, w.indexCharts)
	})
}

func (w *world) serveChartRepository(variable, user, password string) error {
	authority, err := forwardproxy.NewAuthority("repository CA")
	if err != nil {
		return err
	}
	files := http.StripPrefix("/stable", http.FileServer(http.Dir(filepath.Join(w.dir, "repository"))))
	server, err := authority.Serve(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if gotUser, gotPassword, _ := request.BasicAuth(); gotUser != user || gotPassword != password {
			writer.WriteHeader(http.StatusUnauthorized)
			return
		}
		files.ServeHTTP(writer, request)
	}))
	if err != nil {
		return err
	}
	w.cleanUp(func() error { server.Close(); return nil })
	w.vars[variable] = "https://" + server.Address + "/stable"
	return w.writeIn("cas", "ca.crt", []byte(authority.PEM))
}

// indexCharts replaces the index with one of these versions of one chart.
func (w *world) indexCharts(charts string) error {
	var name, entries string
	for _, chart := range unquote(charts) {
		var version string
		name, version, _ = strings.Cut(chart, ":")
		built, err := fixture.NewChart(name, version)
		if err != nil {
			return err
		}
		archive, err := built.Archive()
		if err != nil {
			return err
		}
		file := name + "-" + version + ".tgz"
		if err := w.writeIn("repository", file, archive); err != nil {
			return err
		}
		entries += fmt.Sprintf("  - {name: %s, version: %s, digest: %x, urls: [%s]}\n", name, version, sha256.Sum256(archive), file)
	}
	return w.writeIn("repository", "index.yaml", fmt.Appendf(nil, "apiVersion: v1\nentries:\n  %s:\n%s", name, entries))
}

func (w *world) writeIn(folder, file string, content []byte) error {
	if err := os.MkdirAll(filepath.Join(w.dir, folder), 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.dir, folder, file), content, 0o600)
}
