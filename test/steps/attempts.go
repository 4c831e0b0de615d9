package steps

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// slowRetry is far more than a retry without a backoff waits, and takes a backoff only a few seconds to reach.
const slowRetry = 1500 * time.Millisecond

// attempts times the requests that meet a fault.
type attempts struct {
	mu    sync.Mutex
	count int
	last  time.Time
	// pause is the longest between two of them.
	pause time.Duration
}

func (a *attempts) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count, a.pause = 0, 0
}

func (a *attempts) note() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count > 0 {
		a.pause = max(a.pause, time.Since(a.last))
	}
	a.count, a.last = a.count+1, time.Now()
}

func (a *attempts) begun() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count == 0 {
		return errors.New("no request has met the fault")
	}
	return nil
}

// slowedDown needs an attempt after the pause, so a controller that has given up does not pass.
func (a *attempts) slowedDown() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pause < slowRetry {
		return fmt.Errorf("there have been %d attempts, at most %s apart", a.count, a.pause)
	}
	return nil
}
