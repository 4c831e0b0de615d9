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
	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/helmpath"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// UserLogins is the keychain of the person who runs a command: those of docker login, then podman's, then Helm's.
func UserLogins(ctx context.Context, repository name.Repository) (Credentials, error) {
	found := helmRepositoryLogins()
	helms := cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
	for _, path := range append([]string{helms}, podmanAuthFiles()...) {
		var file authFile
		switch data, err := textfile.Read(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			found.AddFault(err.Error())
		case json.Unmarshal(data, &file) != nil:
			found.AddFault(path + ` is not JSON of the form {"auths": {…}}`)
		case path == helms:
			found.add("helm registry login", file)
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

// helmRepositoryLogins returns those that "helm repo add" was given.
func helmRepositoryLogins() (found Credentials) {
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	var file struct {
		Repositories []struct{ URL, Username, Password string }
	}
	switch data, err := textfile.Read(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		found.AddFault(err.Error())
	case yaml.Unmarshal(data, &file) != nil:
		found.AddFault(path + " is not a list of Helm's repositories")
	}
	for _, repository := range file.Repositories {
		if config := (authn.AuthConfig{Username: repository.Username, Password: repository.Password}); config.Password != "" {
			found.logins = append(found.logins, login{loginPattern(repository.URL), config, "helm repo add"})
		}
	}
	return found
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
