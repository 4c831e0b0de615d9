package cluster

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"net"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// User is a name under which the API server knows a client. Every user may do everything.
type User string

// The users whose requests go into the audit log, as do those of ServiceAccounts.
const (
	Administrator User = "administrator"
	Controller    User = "revisor"
)

const controlPlane User = "control-plane"

const (
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	signingKeyFile  = "service-accounts.key"
	tokensFile      = "tokens.csv"
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
	stagesFile      = "stages.yaml"
)

var (
	//go:embed audit-policy.yaml
	auditPolicy []byte
	//go:embed stages.yaml
	stages []byte
)

// Kubeconfig returns the path of a kubeconfig file for user.
func (c *Cluster) Kubeconfig(user User) string { return c.path(string(user) + ".kubeconfig") }

// CAFile returns the path of the certificate by which clients know the API server.
func (c *Cluster) CAFile() string { return c.path(servingCertFile) }

func (c *Cluster) writeConfiguration() error {
	host, _, _ := net.SplitHostPort(c.address)
	serviceIP := net.IPv4(10, 96, 0, 1)
	servingCert, servingKey, err := selfSigned(net.ParseIP(host), serviceIP)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	var tokens []byte
	for _, user := range []User{Administrator, Controller, controlPlane} {
		config := &rest.Config{
			Host: "https://" + c.address, BearerToken: rand.Text(), QPS: -1,
			TLSClientConfig: rest.TLSClientConfig{CAData: servingCert},
		}
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", config.BearerToken, user)
		if err := WriteKubeconfig(config, c.Kubeconfig(user)); err != nil {
			return err
		}
		if user == controlPlane {
			c.config = config
		}
	}
	for file, content := range map[string][]byte{
		servingCertFile: servingCert, servingKeyFile: servingKey, signingKeyFile: signingKey,
		tokensFile: tokens, auditPolicyFile: auditPolicy, stagesFile: stages,
	} {
		if err := os.WriteFile(c.path(file), content, 0o600); err != nil {
			return err
		}
	}
	c.client, err = kubernetes.NewForConfig(c.config)
	return err
}

// WriteKubeconfig writes a kubeconfig file with the server and the bearer token of config, and no other credential.
func WriteKubeconfig(config *rest.Config, path string) error {
	const name = "local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: config.Host, CertificateAuthority: config.CAFile, CertificateAuthorityData: config.CAData,
			TLSServerName: config.ServerName,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
