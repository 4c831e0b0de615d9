package steps

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// A scrape is over HTTPS, with the token of a ServiceAccount, and checks the certificate of the first step.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		s := &scraper{world: w}
		sc.Step(`^a serving certificate in the folder `+quoted+`$`, s.writeCertificate)
		sc.Step(`^a scrape without a token gets the status (\d+)$`, func(status int) error { return s.expect("", status, nil) })
		sc.Step(`^a scrape as `+quoted+` gets the status (\d+)$`, func(account string, status int) error { return s.expect(account, status, nil) })
		sc.Step(`^a scrape as `+quoted+` shows:$`, func(account string, lines *godog.DocString) error {
			return s.expect(account, http.StatusOK, func() error { return hasLines(strings.Join(ownSeries.FindAllString(s.page, -1), "\n"), lines.Content) })
		})
		sc.Step(`^the scrape lacks `+quotedList+`$`, func(parts string) error { return containsNone("the scrape", s.page, parts) })
		sc.Step(`^the scrape has every metric of Revisor that `+quoted+` names(?:, other than `+quotedList+`)?$`, s.hasMetricsOf)
	})
}

type scraper struct {
	*world
	https *http.Client
	page  string // of the last scrape
}

func (s *scraper) writeCertificate(folder string) error {
	chain, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	s.https = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	folder = filepath.Join(s.dir, folder)
	return cmp.Or(os.MkdirAll(folder, 0o750),
		os.WriteFile(filepath.Join(folder, corev1.TLSCertKey), chain, 0o600), os.WriteFile(filepath.Join(folder, corev1.TLSPrivateKeyKey), key, 0o600))
}

func (s *scraper) expect(account string, status int, check func() error) error {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, strings.Replace(s.controller.metricsURL, "http:", "https:", 1), nil)
	if err != nil {
		return err
	}
	if namespace, name, found := strings.Cut(account, "/"); found {
		var token authenticationv1.TokenRequest
		owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if err := s.client.SubResource("token").Create(s.ctx, owner, &token); err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token.Status.Token)
	}
	return s.eventually(func() error {
		response, err := s.https.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		if s.page = string(page); err != nil || response.StatusCode != status {
			return cmp.Or(err, fmt.Errorf("the scrape got %s", response.Status))
		}
		if check == nil {
			return nil
		}
		return check()
	})
}

var (
	ownMetric = regexp.MustCompile(`revisor_[a-z_]+`)
	ownSeries = regexp.MustCompile(`(?m)^revisor_.*`)
)

func (s *scraper) hasMetricsOf(file, others string) error {
	text, err := os.ReadFile(filepath.Join(s.suite.root, file))
	if err != nil {
		return err
	}
	names := ownMetric.FindAllString(string(text), -1)
	if len(names) == 0 {
		return fmt.Errorf("%s names no metric", file)
	}
	for _, name := range names {
		if !slices.Contains(unquote(others), name) && !strings.Contains(s.page, "# TYPE "+strings.TrimSuffix(name, "_bucket")+" ") {
			return fmt.Errorf("%s names %s, which is not served", file, name)
		}
	}
	return nil
}
