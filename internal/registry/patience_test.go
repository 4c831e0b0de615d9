package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// scriptedRegistry answers with no network, so that these tests can run on synctest's clock.
type scriptedRegistry func(*http.Request) (*http.Response, error)

func (f scriptedRegistry) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func fetchThrough(transport http.RoundTripper, host string) error {
	response, err := transport.RoundTrip(httptest.NewRequestWithContext(context.Background(), http.MethodGet, "https://"+host+"/v2/", nil))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	return err
}

// trickle sends a byte after each of its pauses.
type trickle struct {
	ctx    context.Context
	pauses []time.Duration
}

func (b *trickle) Read([]byte) (int, error) {
	if len(b.pauses) == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(b.pauses[0]):
		b.pauses = b.pauses[1:]
		return 1, nil
	case <-b.ctx.Done():
		return 0, b.ctx.Err()
	}
}

func TestSilenceEndsARequestButSlownessDoesNot(t *testing.T) {
	const slow = stallTimeout - time.Second
	for name, test := range map[string]struct {
		headers time.Duration
		body    []time.Duration
		want    error
	}{
		"slow":           {slow, []time.Duration{slow, slow, slow}, nil},
		"no answer":      {time.Hour, nil, errStalled},
		"half an answer": {0, []time.Duration{0, time.Hour}, errStalled},
	} {
		synctest.Test(t, func(t *testing.T) {
			err := fetchThrough(newPatientTransport(scriptedRegistry(func(request *http.Request) (*http.Response, error) {
				if _, err := (&trickle{request.Context(), []time.Duration{test.headers}}).Read(nil); err != nil {
					return nil, err
				}
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&trickle{request.Context(), test.body})}, nil
			})), "a.example")
			if !errors.Is(err, test.want) {
				t.Errorf("%s: got %v, want %v", name, err, test.want)
			}
		})
	}
}

func TestAnOverloadedRegistryIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var status, requests int
		var retryAfter string
		transport := newPatientTransport(scriptedRegistry(func(*http.Request) (*http.Response, error) {
			requests++
			return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}, Body: http.NoBody}, nil
		}))
		expect := func(host string, wait time.Duration) {
			t.Helper()
			start := time.Now()
			if err := fetchThrough(transport, host); err != nil || time.Since(start) != wait {
				t.Fatalf("%s: waited %s, want %s; %v", host, time.Since(start), wait, err)
			}
		}

		status, retryAfter = http.StatusTooManyRequests, "3"
		expect("a.example", 0)
		status, retryAfter = http.StatusServiceUnavailable, time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)
		expect("a.example", 3*time.Second)

		status = http.StatusOK
		if err := fetchThrough(transport, "a.example"); err == nil || !strings.Contains(err.Error(), "asked for no requests until") || requests != 2 {
			t.Fatalf("after %d requests: %v", requests, err)
		}
		expect("b.example", 0)
		time.Sleep(time.Minute)
		expect("a.example", 0)
	})
}
