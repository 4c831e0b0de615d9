package render

import (
	"crypto/sha256"
	"encoding/json"
	"math/big"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
)

// Generated names are OLMv1's, so that an installation can move between the two.

const maxNameLength = 63

// join gives 64 characters when the two lengths add up to 63. OLMv1 does too, and most kinds allow it.
func join(base, suffix string) string {
	if len(base)+len(suffix) > maxNameLength {
		base = base[:maxNameLength-1-len(suffix)]
	}
	return base + "-" + suffix
}

func serviceName(deployment string) string {
	const suffix = "-service"
	// Unlike join, this stays within the 63 characters that a Service may have.
	return strings.ReplaceAll(deployment, ".", "-")[:min(len(deployment), maxNameLength-len(suffix))] + suffix
}

func certificateName(service string) string { return join(service, "cert") }

func rbacName(csv string, permission v1alpha1.StrategyDeploymentPermissions) string {
	hash := sha256.New224()
	_ = json.NewEncoder(hash).Encode(permission) // It has only strings, and a hash takes every write.
	return join(csv+"-"+accountOf(permission), new(big.Int).SetBytes(hash.Sum(nil)).Text(36))
}
