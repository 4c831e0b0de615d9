package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// describeApproval words a record. The wide format has each risk's message, and the others only its kind.
func describeApproval(record v1.ApprovalRecord, format dataFormat) string {
	who := record.User
	if who == "" {
		who = fmt.Sprintf("an unverified user, through the field manager %q,", record.FieldManager)
	}
	text := fmt.Sprintf("approved by %s at %s", who, record.Time.Local().Format(time.RFC3339))
	if record.InWindow {
		text += " for when the policies allow"
	}
	if record.Reason != "" {
		text += fmt.Sprintf(": %q", secret.Redact(record.Reason)) // In quotes, it cannot pass for another record.
	}
	var risks []string
	for _, risk := range record.Risks {
		named := string(risk.Kind)
		if format == asWide {
			named += fmt.Sprintf(" %q", secret.Redact(risk.Message))
		}
		if !slices.Contains(risks, named) {
			risks = append(risks, named)
		}
	}
	if len(risks) > 0 {
		text += ", accepting " + strings.Join(risks, ", ")
	}
	return text
}

// approvalsIn words those of an entry, unless an earlier entry has rolled out with them: a new proxy only carries them on.
func approvalsIn(entry historyEntry, earlier []historyEntry, format dataFormat) (text string) {
	if slices.ContainsFunc(earlier, func(other historyEntry) bool {
		return other.Rollout.Extension == entry.Rollout.Extension && revision.HasSucceeded(other.ClusterExtensionRevision) &&
			other.Spec.Key.BundleDigest == entry.Spec.Key.BundleDigest &&
			equality.Semantic.DeepEqual(other.Spec.Approvals, entry.Spec.Approvals)
	}) {
		return ""
	}
	for _, record := range entry.Spec.Approvals {
		text += fmt.Sprintf("; %s %s", entry.Rollout.Version, describeApproval(record, format))
	}
	return text
}
