package deploy

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
)

// leastKubernetes is the first in which webhooks' match conditions and admission policies are stable.
var leastKubernetes = version.MajorMinor(1, 30)

func checkVersion(server discovery.ServerVersionInterface) ([]string, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	running, err := version.ParseGeneric(info.GitVersion)
	if err != nil || running.AtLeast(leastKubernetes) {
		return nil, err
	}
	return []string{fmt.Sprintf("Revisor needs Kubernetes %s or later (OpenShift 4.17), and the cluster runs %s; upgrade the cluster", leastKubernetes, info.GitVersion)}, nil
}
