package signature

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	strictjson "sigs.k8s.io/json"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// policyFile is a containers-policy.json.
type policyFile struct {
	Default    []json.RawMessage                       `json:"default"`
	Transports map[string]map[string][]json.RawMessage `json:"transports"`
}

// otherTransports are the places other than a registry that the format knows. Revisor pulls from none of them.
var otherTransports = []string{
	"atomic", "containers-storage", "dir", "docker-archive", "docker-daemon", "oci", "oci-archive", "ostree", "sif", "tarball",
}

// errUnsupported marks what the format has and Revisor lacks.
var errUnsupported = errors.New("is not supported")

// ReadPolicy reads a policy.json and the keys that it names. What the format does not have is an error. What it has,
// and Revisor cannot apply, refuses the images of its own scope and no others.
func ReadPolicy(path string) (Policy, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	policy, err := parsePolicy(data, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

func parsePolicy(data []byte, dir string) (Policy, error) {
	var file policyFile
	if err := decode(data, &file); err != nil {
		return nil, err
	}
	for _, transport := range slices.Sorted(maps.Keys(file.Transports)) {
		if transport != "docker" && !slices.Contains(otherTransports, transport) {
			return nil, fmt.Errorf(`transports: unknown transport %q; the scopes of registries go under "docker"`, transport)
		}
	}
	fallback, err := parseRequirements(file.Default, "the signature policy's default", dir)
	if err != nil {
		return nil, fmt.Errorf("default: %w", err)
	}
	policy := Policy{"": fallback}
	scopes := file.Transports["docker"]
	for _, scope := range slices.Sorted(maps.Keys(scopes)) {
		origin := fmt.Sprintf("the signature policy for %q", scope)
		requirements, err := parseRequirements(scopes[scope], origin, dir)
		if repository, tagged := CutTag(scope); tagged {
			const why = "a scope cannot have a tag, since images are verified by digest; write %q"
			scope, requirements = repository, []Requirement{Inapplicable(origin, fmt.Errorf(why, repository))}
		}
		if scope == "" {
			policy[""] = nil // The transport's own default comes first.
		} else if err == nil {
			err = checkScope(scope)
		}
		if err != nil {
			return nil, fmt.Errorf("transports.docker[%q]: %w", scope, err)
		}
		policy.Require(scope, requirements...)
	}
	return policy, nil
}

func parseRequirements(list []json.RawMessage, origin, dir string) ([]Requirement, error) {
	if len(list) == 0 {
		return nil, errors.New(`it needs a list of requirements, such as [{"type": "reject"}]`)
	}
	var requirements []Requirement
	for _, raw := range list {
		var head struct {
			Type string `json:"type"`
		}
		if json.Unmarshal(raw, &head) != nil {
			return nil, errors.New(`a requirement must be an object with a "type"`)
		}
		unknownType := fmt.Errorf(
			"the requirement %q is not supported; use sigstoreSigned, reject or insecureAcceptAnything", head.Type)
		var err error
		switch head.Type {
		case "insecureAcceptAnything":
			err = decode(raw, &head)
		case "reject":
			err = decode(raw, &head)
			requirements = append(requirements, Reject(origin+" rejects the image"))
		case "sigstoreSigned":
			var spec Spec
			var requirement Requirement
			if err = decode(raw, &spec); err == nil {
				requirement, err = spec.Compile(origin, dir)
			}
			if errors.Is(err, errUnsupported) || errors.Is(err, fs.ErrNotExist) {
				requirement, err = Inapplicable(origin, err), nil
			}
			requirements = append(requirements, requirement)
		case "signedBy", "signedBaseLayer":
			requirements = append(requirements, Inapplicable(origin, unknownType))
		default:
			err = unknownType
		}
		if err != nil {
			return nil, err
		}
	}
	return requirements, nil
}

// decode refuses unknown and repeated fields: a misspelt one would drop a demand without a word.
func decode(data []byte, into any) error {
	faults, err := strictjson.UnmarshalStrict(data, into)
	if broken, offset := strictjson.SyntaxErrorOffset(err); broken {
		return fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(data[:offset], []byte("\n")), err)
	}
	if err == nil && len(faults) > 0 {
		return fmt.Errorf("%w; correct or remove it", faults[0])
	}
	return err
}
