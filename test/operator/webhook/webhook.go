// Package webhook holds the webhooks of the tests' operator. It needs only the standard library, so that the operator
// starts quickly on an emulated CPU.
package webhook

import (
	"encoding/json"
	"net/http"
	"strings"
)

// Refusal is the answer to an object whose spec.size is negative.
const Refusal = "spec.size must not be negative"

// review is an AdmissionReview or a ConversionReview.
type review struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *request  `json:"request,omitempty"`
	Response   *response `json:"response,omitempty"`
}

type request struct {
	UID               string   `json:"uid"`
	Object            object   `json:"object"`
	Objects           []object `json:"objects"`
	DesiredAPIVersion string   `json:"desiredAPIVersion"`
}

type response struct {
	UID              string   `json:"uid"`
	Allowed          bool     `json:"allowed,omitempty"`
	Status           *status  `json:"status,omitempty"`
	ConvertedObjects []object `json:"convertedObjects,omitempty"`
	Result           *status  `json:"result,omitempty"`
}

type status struct {
	Status  string `json:"status,omitempty"`
	Message string `json:"message,omitempty"`
}

type object struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   json.RawMessage `json:"metadata"`
	Spec       struct {
		Size  *int   `json:"size,omitempty"`
		Color string `json:"color,omitempty"`
	} `json:"spec"`
}

// Handler serves /validate, /mutate and /convert. A colour is in lower case in v1 and in upper case in v2, so a client can
// tell that an object was converted.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/validate", answer(validate))
	mux.Handle("/mutate", answer(func(*request) response { return response{Allowed: true} }))
	mux.Handle("/convert", answer(convert))
	return mux
}

func validate(r *request) response {
	if size := r.Object.Spec.Size; size != nil && *size < 0 {
		return response{Status: &status{Message: Refusal}}
	}
	return response{Allowed: true}
}

func convert(r *request) response {
	recase := strings.ToUpper
	if strings.HasSuffix(r.DesiredAPIVersion, "/v1") {
		recase = strings.ToLower
	}
	for i := range r.Objects {
		r.Objects[i].APIVersion, r.Objects[i].Spec.Color = r.DesiredAPIVersion, recase(r.Objects[i].Spec.Color)
	}
	return response{ConvertedObjects: r.Objects, Result: &status{Status: "Success"}}
}

func answer(decide func(*request) response) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body review
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Request == nil {
			http.Error(w, "this is no review", http.StatusBadRequest)
			return
		}
		result := decide(body.Request)
		result.UID = body.Request.UID
		body.Request, body.Response = nil, &result
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // The caller reports a broken answer.
	}
}
