package bundle

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// Limits on a bundle's manifests and metadata. The largest real bundle has 6.5 MiB, and the limits leave five times that.
const (
	MaxBytes = 36 << 20
	MaxFiles = 5000
	// maxObject is the API server's limit on a request, which no flag changes.
	maxObject = 3 << 20
)

// A Tally counts a bundle's files against the limits, before they are read.
type Tally struct {
	files int
	bytes int64
}

// Admit counts one file.
func (t *Tally) Admit(path string, size int64) error {
	if t.files++; t.files > MaxFiles {
		return fmt.Errorf("%s: the bundle has more than %d files, which is the limit", path, MaxFiles)
	}
	if size > MaxBytes-t.bytes {
		return fmt.Errorf("%s: the bundle's files come to more than %d MiB, which is the limit", path, MaxBytes>>20)
	}
	t.bytes += size
	return nil
}

var loadLimit = fmt.Sprintf("more than %d MiB or %d lines and list entries, which is the limit", MaxBytes>>20,
	document.MaxEntries)

// Weight is what files cost to decode, in bytes of a bundle that is within the limits if it has at most MaxBytes.
func (f Files) Weight() int64 {
	var size, entries int64
	for _, content := range f {
		size, entries = size+int64(len(content)), entries+int64(document.Entries(content))
	}
	return max(size, entries*MaxBytes/document.MaxEntries)
}

// A load adds up what objects will cost to hold in memory. It is safe for concurrent use.
type load struct{ bytes, entries atomic.Int64 }

func (l *load) add(json []byte) {
	l.bytes.Add(int64(len(json)))
	for _, separator := range []string{",", "[", "{"} {
		l.entries.Add(int64(bytes.Count(json, []byte(separator))))
	}
}

func (l *load) exceeded() bool {
	return l.bytes.Load() > MaxBytes || l.entries.Load() > document.MaxEntries
}
