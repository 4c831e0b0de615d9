package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Request is an entry of the API server's audit log.
type Request struct {
	User         User
	Impersonated string // the user that User acted as, if any
	Verb         string
	URI          string
	Resource     string // plural; empty for discovery
	Subresource  string
	Namespace    string
	Name         string
	Code         int
	// Received and Answered are by the API server's clock.
	Received, Answered time.Time
}

// DryRun reports whether the request only asked what would happen.
func (r Request) DryRun() bool { return strings.Contains(r.URI, "dryRun=") }

// Writes reports whether the request tried to change something, whether or not it did.
func (r Request) Writes() bool {
	// A review is a question that is sent with POST.
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		!r.DryRun() && !strings.HasSuffix(r.Resource, "reviews")
}

func (r Request) String() string {
	if r.Resource == "" {
		return fmt.Sprintf("%s %s (%d)", r.Verb, r.URI, r.Code)
	}
	return fmt.Sprintf("%s %s %s (%d)", r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Code)
}

// AuditMark is a place in the audit log.
type AuditMark int64

// AuditMark returns the end of the audit log.
func (c *Cluster) AuditMark() (AuditMark, error) {
	info, err := os.Stat(c.path(auditLogFile))
	if err != nil {
		return 0, err
	}
	return AuditMark(info.Size()), nil
}

// RequestsSince returns what the API server has answered since mark. A watch appears when it starts and when it ends.
func (c *Cluster) RequestsSince(mark AuditMark) ([]Request, error) {
	requests, _, err := c.RequestsAfter(mark)
	return requests, err
}

// RequestsAfter is RequestsSince for a reader that goes on, from the mark that it returns, and must miss nothing.
func (c *Cluster) RequestsAfter(mark AuditMark) ([]Request, AuditMark, error) {
	log, err := os.Open(c.path(auditLogFile))
	if err != nil {
		return nil, mark, err
	}
	defer log.Close()
	if _, err := log.Seek(int64(mark), io.SeekStart); err != nil {
		return nil, mark, err
	}
	content, err := io.ReadAll(log)
	if err != nil {
		return nil, mark, err
	}
	var requests []Request
	for line := range bytes.Lines(content) {
		if !bytes.HasPrefix(line, []byte(`{"kind":"Event"`)) || !bytes.HasSuffix(line, []byte("\n")) {
			continue // The mark, or this read, fell in the middle of a write.
		}
		var event struct {
			Verb, RequestURI       string
			User, ImpersonatedUser struct{ Username string }
			ObjectRef              struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus         struct{ Code int }

			RequestReceivedTimestamp, StageTimestamp time.Time
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, mark, fmt.Errorf("audit log: %w", err)
		}
		requests = append(requests, Request{
			User: User(event.User.Username), Impersonated: event.ImpersonatedUser.Username,
			Verb: event.Verb, URI: event.RequestURI, Code: event.ResponseStatus.Code,
			Resource: event.ObjectRef.Resource, Subresource: event.ObjectRef.Subresource,
			Namespace: event.ObjectRef.Namespace, Name: event.ObjectRef.Name,
			Received: event.RequestReceivedTimestamp, Answered: event.StageTimestamp,
		})
	}
	return requests, mark + AuditMark(bytes.LastIndexByte(content, '\n')+1), nil
}
