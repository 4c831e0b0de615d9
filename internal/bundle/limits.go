package bundle

import (
	"fmt"
	"sync/atomic"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// Limits on a bundle's manifests and metadata. The largest real bundle has 6.5 MiB, and the limits leave five times that.
const (
	MaxBytes = 36 << 20
	MaxFiles = 5000
)

// A Budget counts a bundle's files against the limits, before they are read.
type Budget struct {
	files int
	bytes int64
}

// Admit counts one file.
func (b *Budget) Admit(path string, size int64) error {
	if b.files++; b.files > MaxFiles {
		return fmt.Errorf("%s: the bundle has more than %d files, which is the limit", path, MaxFiles)
	}
	if size > MaxBytes-b.bytes {
		return fmt.Errorf("%s: the bundle's files come to more than %d MiB, which is the limit", path, MaxBytes>>20)
	}
	b.bytes += size
	return nil
}

var loadLimit = fmt.Sprintf("more than %d MiB or %d lines and list entries, which is the limit", MaxBytes>>20, document.MaxEntries)

// A load adds up what texts will cost to hold in memory. It is safe for concurrent use.
type load struct{ bytes, entries atomic.Int64 }

func (l *load) add(text []byte) {
	l.bytes.Add(int64(len(text)))
	l.entries.Add(int64(document.Entries(text)))
}

func (l *load) exceeded() bool {
	return l.bytes.Load() > MaxBytes || l.entries.Load() > document.MaxEntries
}
