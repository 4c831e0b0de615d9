package rollout

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Nothing refers to a webhook configuration by name, and OLMv0 picks a random one, so bundles do not take care to differ.
// The name is settled when the object is written and not when it is rendered, so that two installs at once cannot both take it.

func isWebhookConfiguration(kind schema.GroupKind) bool {
	return kind.Group == admissionv1.GroupName && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
}

// aliasOf returns the name that an extension's object gets when its own is taken, or "" if it cannot have another.
func aliasOf(id objectID, extension string) string {
	if !isWebhookConfiguration(id.kind) || extension == "" {
		return ""
	}
	return strings.TrimRight(fmt.Sprintf("%.189s", id.name), ".-") + "-" + extension
}

func (it *item) aliasID() objectID { return objectID{kind: it.id.kind, name: it.alias} }

// takeAlias reports whether the item has another name to try.
func (it *item) takeAlias() bool {
	if it.alias == "" || it.id.name == it.alias {
		return false
	}
	it.id.name, it.identity.Name = it.alias, it.alias
	return true
}

// keepAlias has an item go on under the name that its object has, even if the first is free by now.
func (e *Engine) keepAlias(extension string, it *item) {
	if object := e.inventory.get(it.aliasID()); object != nil && object.owner == extension {
		it.takeAlias()
	}
}
