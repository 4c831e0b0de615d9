package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// stallTimeout limits silence, not duration: a large catalog may take many minutes over a slow link.
	stallTimeout = 30 * time.Second
	// longestPause is how long a request waits out a Retry-After. Beyond it the request fails unsent, and status says why.
	longestPause = 10 * time.Second
	// longestRetryAfter keeps one odd answer from silencing a registry until a restart.
	longestRetryAfter = 15 * time.Minute
)

// patientTransport gives up on a registry that has gone silent, and leaves one alone for as long as it asks.
type patientTransport struct {
	next http.RoundTripper

	mutex     sync.Mutex
	notBefore map[string]time.Time // by host
}

func newPatientTransport(next http.RoundTripper) *patientTransport {
	return &patientTransport{next: next, notBefore: map[string]time.Time{}}
}

func (t *patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Host
	if err := t.awaitTurn(request.Context(), host); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, even when it fails.
		}
		return nil, err
	}
	watch := newStallWatch(request.Context(), host)
	if request.Body != nil && request.Body != http.NoBody || request.Method == http.MethodPut {
		watch.timer.Stop() // The registry is rightly silent while it receives an upload, and while it files a large one.
	}
	response, err := t.next.RoundTrip(request.WithContext(watch.ctx))
	watch.timer.Stop()
	if err != nil {
		defer watch.cancel(nil)
		return nil, watch.explain(err)
	}
	if wait := retryAfter(response); wait > 0 {
		t.mutex.Lock()
		t.notBefore[host] = time.Now().Add(min(wait, longestRetryAfter))
		t.mutex.Unlock()
	}
	watch.body, response.Body = response.Body, watch
	return response, nil
}

func (t *patientTransport) awaitTurn(ctx context.Context, host string) error {
	t.mutex.Lock()
	turn := t.notBefore[host]
	t.mutex.Unlock()
	wait := time.Until(turn)
	if wait <= 0 {
		return nil
	}
	if wait > longestPause {
		return fmt.Errorf("registry %s is overloaded or limits our rate, and asked for no requests until %s", host,
			turn.UTC().Format(time.RFC3339))
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func retryAfter(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode < http.StatusInternalServerError {
		return 0
	}
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

var errStalled = errors.New("sent nothing for " + stallTimeout.String())

// stallWatch cancels a request when its timer runs out. It becomes the response's body, and the timer then runs only
// during a Read.
type stallWatch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	body   io.ReadCloser
}

func newStallWatch(parent context.Context, host string) *stallWatch {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("registry %s %w", host, errStalled)) })
	return &stallWatch{ctx: ctx, cancel: cancel, timer: timer}
}

func (w *stallWatch) Read(p []byte) (int, error) {
	w.timer.Reset(stallTimeout)
	n, err := w.body.Read(p)
	w.timer.Stop()
	return n, w.explain(err)
}

func (w *stallWatch) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}

func (w *stallWatch) explain(err error) error {
	if cause := context.Cause(w.ctx); err != nil && errors.Is(cause, errStalled) {
		return cause
	}
	return err
}
