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
type UserLogins struct{}

// Logins implements Keychain.
func (UserLogins) Logins(ctx context.Context, repository name.Repository) (Logins, error) {
	var podman Credentials
	for _, path := range podmanAuthFiles() {
		var file authFile
		switch data, err := textfile.Read(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			podman.AddFault(err.Error())
		case json.Unmarshal(data, &file) != nil:
			podman.AddFault(path + ` is not JSON of the form {"auths": {…}}`)
		default:
			podman.add("podman login", file)
		}
	}
	others, _ := podman.Logins(ctx, repository)

	found := Logins{faults: others.faults}
	// This runs Docker's credential helpers too. It reads podman's files only if Docker has none.
	docker, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	var config *authn.AuthConfig
	if err == nil {
		config, err = authn.Authorization(ctx, docker)
	}
	if err != nil {
		found.faults = append(found.faults, fmt.Sprintf("the logins of Docker cannot be read: %v", err))
	} else if *config != (authn.AuthConfig{}) {
		found.add(login{config: *config, origin: "docker login"})
	}
	for _, entry := range others.matching {
		found.add(entry)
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
	return []string{filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers", "auth.json"), session}
}
