package olmv0

import (
	"slices"

	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

var installer = edits.Installer{IsManager: isOLMv0, IsMark: isMark}

// isOLMv0 includes the name that the API server gives to whoever wrote an object before it tracked that.
func isOLMv0(manager string) bool {
	return slices.Contains(guard.BundleInstallers, manager) || manager == "before-first-apply" || manager == keeper
}

// obstaclesIn returns the edits that may not become a patch.
func obstaclesIn(p edits.Pair) (found obstacles) {
	id := move.IdentityOf(p.Live)
	for _, d := range p.Edits() {
		switch {
		case id.Kind == crdKind && d.String() == "spec.versions":
			found.add(codeEdited, "put back the bundle's, which \"revisor render\" prints, or leave it with OLMv0",
				"%s was edited in %s, and a patch of that would hide the schema of every upgrade", id, d)
		case !p.IsSecret(d):
		case id.Kind == "Deployment":
			found.add(codeSecret, "remove it there, and give it as a variable in the Subscription's config",
				"%s was edited in %s, which holds a secret that no patch may hold", id, d)
		default:
			found.add(codeSecret, "put back what the bundle has, and keep the secret in a Secret of your own",
				"%s was edited in %s, which holds a secret that no patch may hold", id, d)
		}
	}
	return found
}

// describeFields names fields, and never their values.
func describeFields(differences []edits.Difference) string { return move.FirstOf(differences, 6, ", ") }
