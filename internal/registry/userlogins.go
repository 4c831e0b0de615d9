package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// UserLogins is the keychain of the person who runs a command: those of docker login, then those of podman login.
func UserLogins(ctx context.Context, repository name.Repository) (Credentials, error) {
	var found Credentials
	for _, path := range podmanAuthFiles() {
		var file authFile
		switch data, err := textfile.Read(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			found.AddFault(err.Error())
		case json.Unmarshal(data, &file) != nil:
			found.AddFault(path + ` is not JSON of the form {"auths": {…}}`)
		default:
			found.add("podman login", file)
		}
	}
	// This runs Docker's credential helpers too. It reads podman's files only if Docker has none.
	docker, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	var config *authn.AuthConfig
	if err == nil {
		config, err = authn.Authorization(ctx, docker)
	}
	if err != nil {
		found.AddFault(fmt.Sprintf("the logins of Docker cannot be read: %v", err))
	} else if *config != (authn.AuthConfig{}) {
		// No pattern is narrower than the repository's own name, so this login is tried first.
		found.logins = append(found.logins, login{CanonicalName(repository.Name()), *config, "docker login"})
	}
	return found, nil
}

// podmanAuthFiles lists the places of containers-auth.json(5), the one that counts most last.
func podmanAuthFiles() []string {
	if named := os.Getenv("REGISTRY_AUTH_FILE"); named != "" {
		return []string{named}
	}
	home, _ := os.UserHomeDir()
	session := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		session = filepath.Join(dir, "containers", "auth.json")
	}
	return []string{
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers", "auth.json"),
		session,
	}
}
