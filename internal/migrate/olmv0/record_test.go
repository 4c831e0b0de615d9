package olmv0

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The file was written by a release that copied the Subscription's token into the extension.
func TestAnEarlierRecordOpensWholeAndShowsNoSecret(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-format-1.json")
	var content bytes.Buffer
	writer := gzip.NewWriter(&content)
	_, writeErr := writer.Write(stored)
	if err := errors.Join(err, writeErr, writer.Close()); err != nil {
		t.Fatal(err)
	}
	record, err := decodeRecord(corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{recordLabel: "1"}},
		Data:       map[string][]byte{recordKey: content.Bytes()},
	})
	if err != nil {
		t.Fatal(err)
	}
	saved, err := json.Marshal(record)
	if err != nil || !reflect.DeepEqual(parse[any](t, string(saved)), parse[any](t, string(stored))) {
		t.Errorf("saved again, it is %s (%v)", saved, err)
	}
	if manifests, err := record.Manifests(); len(manifests) > 0 || !errors.Is(err, ErrHoldsSecret) {
		t.Errorf("it gave %d manifests and %v", len(manifests), err)
	}
}
