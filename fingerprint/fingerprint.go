// Package fingerprint computes the key of a revision.
//
// Every hash here is a stored format: a change to one would give each
// extension a new revision when Revisor is upgraded. Tests pin them.
package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// Key identifies the inputs of a revision. Equal keys mean that no new revision is needed.
type Key struct {
	BundleDigest string
	ProxyHash    string
	ConfigHash   string
}

// Config is all in an extension's spec, other than its source, that shapes a revision.
type Config struct {
	// Inline is a JSON object, or empty. Values whose spelling depends on
	// their type, such as quantities, must be in their canonical form already.
	Inline []byte
	// Values is what a chart's templates are given, or empty. Each byte counts, since null means something there.
	Values []byte
	// CollisionProtection is empty for the default.
	CollisionProtection string
	CreateNamespace     bool
	UserRoles           bool
}

// Hash ignores key order, white space, and null against absent. Below the top level, {} differs from absent.
func (c Config) Hash() (string, error) {
	var inline json.RawMessage
	if len(c.Inline) > 0 {
		canonical, err := Canonical(c.Inline)
		if err != nil {
			return "", fmt.Errorf("hashing the config: %w", err)
		}
		if text := string(canonical); text != "{}" && text != "null" {
			inline = canonical
		}
	}
	var values string
	if len(c.Values) > 0 {
		values = Digest(c.Values)
	}
	// Defaults are omitted, so that a field added later leaves existing hashes alone.
	encoded, err := json.Marshal(struct {
		Inline              json.RawMessage `json:"inline,omitempty"`
		CollisionProtection string          `json:"collisionProtection,omitempty"`
		CreateNamespace     bool            `json:"createNamespace,omitempty"`
		UserRoles           bool            `json:"userRoles,omitempty"`
		Values              string          `json:"values,omitempty"`
	}{inline, c.CollisionProtection, c.CreateNamespace, c.UserRoles, values})
	return shortHash(encoded), err
}

// Canonical returns a JSON document in compact form, with sorted keys and without null members.
func Canonical(document []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	DropNulls(value)
	return json.Marshal(value)
}

// DropNulls removes the null members of every object in a decoded JSON value.
func DropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if member == nil {
				delete(value, key)
			}
			DropNulls(member)
		}
	case []any:
		for _, item := range value {
			DropNulls(item)
		}
	}
}

// Digest returns "sha256:" and the hash of content.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return "sha256:" + hex.EncodeToString(sum[:])
}

func shortHash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}
