package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/internal/kube"
)

const checkTimeout = time.Minute

// Check returns every reason why the controller must not run on a cluster, each with its cure. It writes nothing.
func Check(ctx context.Context, config *rest.Config, systemNamespace string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	faults, err := findFaults(ctx, config, systemNamespace)
	if err != nil {
		return fmt.Errorf("cannot check the cluster at %s: %w", config.Host, err)
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "\n"))
	}
	return nil
}

func findFaults(ctx context.Context, config *rest.Config, systemNamespace string) ([]string, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	definitions, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if faults, err := checkVersion(client.Discovery()); len(faults) > 0 || err != nil {
		return faults, err
	}
	if faults, err := checkOtherGroup(ctx, config); len(faults) > 0 || err != nil {
		return faults, err // The cures below would be for the wrong group.
	}
	rivals, err := checkOLMv1(ctx, client)
	if err != nil {
		return nil, err
	}
	crds, err := checkCRDs(ctx, definitions.CustomResourceDefinitions())
	if err != nil {
		return nil, err
	}
	faults := slices.Concat(rivals, crds)
	_, err = client.CoreV1().Namespaces().Get(ctx, systemNamespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return append(faults, fmt.Sprintf("the namespace %q, where revisions keep their content, is missing; create it, or set --system-namespace", systemNamespace)), nil
	}
	return faults, err
}

func checkVersion(server discovery.ServerVersionInterface) ([]string, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	running, err := version.ParseGeneric(info.GitVersion)
	if err != nil || running.AtLeast(kube.LeastVersion) {
		return nil, err
	}
	return []string{
		fmt.Sprintf("Revisor needs Kubernetes %s or later (OpenShift 4.17), and the cluster runs %s; upgrade the cluster", kube.LeastVersion, info.GitVersion),
	}, nil
}
