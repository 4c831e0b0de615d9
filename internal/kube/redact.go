package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/internal/secret"
)

// Redacting returns a config whose clients get no secret back in a refusal or a warning.
// The API server and its admission policies quote what they were sent.
func Redacting(config *rest.Config) *rest.Config {
	return wrapped(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		warnings := response.Header["Warning"]
		refused := response.StatusCode >= http.StatusBadRequest && request.Method != http.MethodGet &&
			strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON)
		if !refused && len(warnings) == 0 {
			return response, nil
		}
		secrets := slices.Concat(secret.Values(writeIn(request.Context()).Quotable), secretsSent(request))
		for i, warning := range warnings {
			warnings[i] = secret.Redact(warning, secrets...)
		}
		if refused {
			if err := redactRefusal(response, secrets); err != nil {
				return nil, err
			}
		}
		return response, nil
	})
}

// secretsSent returns those in a request's body, if that is JSON.
func secretsSent(request *http.Request) []string {
	if request.GetBody == nil {
		return nil
	}
	body, err := request.GetBody()
	if err != nil {
		return nil
	}
	defer body.Close()
	var content any
	_ = json.NewDecoder(body).Decode(&content) // Write.Quotable speaks for another encoding.
	return secret.Values(content)
}

func redactRefusal(response *http.Response, secrets []string) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" {
		redactStatus(&status, secrets)
		body, err = json.Marshal(status)
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return err
}

func redactStatus(status *metav1.Status, secrets []string) {
	status.Message = secret.Redact(status.Message, secrets...)
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = secret.Redact(cause.Message, secrets...)
		}
	}
}

// redacted returns a status with every string in it redacted, and its JSON.
func redacted[Status any](status Status) (Status, []byte, error) {
	encoded, err := json.Marshal(status)
	if err != nil {
		return status, nil, err
	}
	clean := secret.RedactJSON(encoded)
	if bytes.Equal(clean, encoded) {
		return status, encoded, nil
	}
	var fresh Status
	err = json.Unmarshal(clean, &fresh)
	return fresh, clean, err
}
