package pullsecrets

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"

	"k8s.io/client-go/rest"
)

// identity is who the controller is. It is empty unless it runs with a ServiceAccount's token.
type identity struct{ namespace, account, pod string }

// identityOf reads the claims of the controller's own token, which needs no verifying.
func identityOf(config *rest.Config) identity {
	token := config.BearerToken
	if data, err := os.ReadFile(config.BearerTokenFile); err == nil {
		token = string(data)
	}
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return identity{}
	}
	var claims struct {
		Subject    string `json:"sub"`
		Kubernetes struct {
			Pod struct{ Name string }
		} `json:"kubernetes.io"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return identity{}
	}
	name, isAccount := strings.CutPrefix(claims.Subject, "system:serviceaccount:")
	if !isAccount {
		return identity{}
	}
	namespace, account, _ := strings.Cut(name, ":")
	return identity{namespace: namespace, account: account, pod: claims.Kubernetes.Pod.Name}
}
