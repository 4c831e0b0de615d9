package mirror

import (
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// checkedReader withholds the end of a blob that does not match its digest, so that no destination can keep it.
type checkedReader struct {
	io.ReadCloser
	blob    v1.Descriptor
	hash    hash.Hash
	unknown error
	read    int64
	count   func(bytes int)
}

func checked(content io.ReadCloser, blob v1.Descriptor, count func(bytes int)) *checkedReader {
	hash, unknown := v1.Hasher(blob.Digest.Algorithm)
	return &checkedReader{ReadCloser: content, blob: blob, hash: hash, unknown: unknown, count: count}
}

func (r *checkedReader) Read(buffer []byte) (int, error) {
	if r.unknown != nil {
		return 0, r.unknown
	}
	n, err := r.ReadCloser.Read(buffer)
	r.hash.Write(buffer[:n])
	r.read += int64(n)
	r.count(n)
	if ended := r.read >= r.blob.Size || errors.Is(err, io.EOF); ended && fmt.Sprintf("%x", r.hash.Sum(nil)) != r.blob.Digest.Hex {
		return 0, fmt.Errorf("the content of %s is damaged at the source; if that is a folder, run the mirror that wrote it again", r.blob.Digest)
	}
	return n, err
}
