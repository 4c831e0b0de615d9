package steps

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cucumber/godog"
	"github.com/google/go-containerregistry/pkg/name"
	containerv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/process"
)

// No container runs on the local cluster, so these steps run the controller outside it, as its pod would.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the cluster is the local one$`, func() error {
			_, err := w.localCluster()
			return err
		})
		sc.Step(`^a (?:second )?controller starts as it is deployed$`, w.startAsDeployed)
		sc.Step(`^the leader is killed$`, w.killLeader)
		sc.Step(`^every request came from the ServiceAccount `+quoted+` and was allowed$`, w.onlyServiceAccountAsked)
		sc.Step(`^the controller ends with `+quotedList+`$`, func(parts string) error {
			if err := w.awaitExit(); err != nil {
				return err
			}
			return w.result.failedWith(parts)
		})
		sc.Step(`^(\w+) is an address where nothing listens$`, func(variable string) (err error) {
			w.vars[variable], err = process.FreeAddress()
			return err
		})
		sc.Step(`^I copy the entry point of the image `+quoted+` in `+quoted+` to `+quoted+`$`, w.copyEntryPoint)
		sc.Step(`^the binary `+quoted+` runs the controller$`, func(binary string) error {
			if err := w.launchController(filepath.Join(w.dir, binary)); err != nil {
				return err
			}
			return w.awaitReady(w.controller)
		})
	})
}

// startAsDeployed takes the credentials, arguments, environment and probes from the Deployment "revisor".
func (w *world) startAsDeployed() error {
	var deployment appsv1.Deployment
	if err := w.client.Get(w.ctx, client.ObjectKey{Namespace: systemNamespace, Name: "revisor"}, &deployment); err != nil {
		return err
	}
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[0]
	kubeconfig, err := w.serviceAccountKubeconfig(pod.ServiceAccountName)
	if err != nil {
		return err
	}
	settings, err := settingsOutsideThePod(container)
	if err != nil {
		return err
	}
	if err := w.startController(append(settings, "--kubeconfig="+kubeconfig)...); err != nil {
		return err
	}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		if _, err := httpGet(w.ctx, w.controller.probesURL+probe.HTTPGet.Path); err != nil {
			return err
		}
	}
	return nil
}

// settingsOutsideThePod leaves out the arguments that name the pod's own ports and folders, once it has checked them.
func settingsOutsideThePod(container corev1.Container) ([]string, error) {
	if len(container.Command) > 0 || container.Args[0] != "controller" {
		return nil, fmt.Errorf("the container runs %v %v", container.Command, container.Args)
	}
	ports := map[string]string{}
	for _, port := range container.Ports {
		ports[port.Name] = ":" + strconv.Itoa(int(port.ContainerPort))
	}
	var settings []string
	for _, arg := range container.Args[1:] {
		fits := true
		switch flag, value, _ := strings.Cut(arg, "="); flag {
		case "--health-probe-bind-address":
			fits = value == ports[container.LivenessProbe.HTTPGet.Port.String()] && value == ports[container.ReadinessProbe.HTTPGet.Port.String()]
		case "--metrics-bind-address":
			fits = value == ports["metrics"]
		default:
			settings = append(settings, arg)
		}
		if !fits {
			return nil, fmt.Errorf("%s does not fit the container's ports and volumes", arg)
		}
	}
	for _, variable := range container.Env {
		settings = append(settings, variable.Name+"="+variable.Value)
	}
	return settings, nil
}

// serviceAccountKubeconfig calls the API server LOCALHOST. Go keeps "localhost" and 127.0.0.1 from any proxy, but not
// that spelling, so a controller that sent its calls through its proxy would fail.
func (w *world) serviceAccountKubeconfig(account string) (string, error) {
	var token authenticationv1.TokenRequest
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: account}}
	if err := w.client.SubResource("token").Create(w.ctx, owner, &token); err != nil {
		return "", err
	}
	server, err := url.Parse(w.site.config.Host)
	if err != nil {
		return "", err
	}
	config := rest.AnonymousClientConfig(w.site.config)
	config.Host, config.BearerToken = "https://LOCALHOST:"+server.Port(), token.Status.Token
	path := filepath.Join(w.dir, account+".kubeconfig")
	return path, cluster.WriteKubeconfig(config, path)
}

// killLeader makes the one that is left w.controller.
func (w *world) killLeader() error {
	return w.eventually(func() error {
		var leaders, others []*controller
		for _, c := range w.controllers {
			metrics, err := c.metrics(w.ctx)
			switch {
			case err != nil:
				return err
			case metrics["leader_election_master_status"] == 1:
				leaders = append(leaders, c)
			case metrics["controller_runtime_reconcile_total"] > 0:
				return errors.New("a controller that does not lead has reconciled")
			default:
				others = append(others, c)
			}
		}
		if len(leaders) != 1 || len(others) != 1 {
			return fmt.Errorf("%d controllers lead and %d wait", len(leaders), len(others))
		}
		leaders[0].Kill()
		w.controller = others[0]
		return nil
	})
}

func (w *world) onlyServiceAccountAsked(account string) error {
	user := cluster.User("system:serviceaccount:" + strings.Replace(account, "/", ":", 1))
	writes, err := w.requests(user, cluster.Request.Writes)
	if err != nil {
		return err
	}
	if len(writes) == 0 {
		return fmt.Errorf("%s wrote nothing", user)
	}
	return errors.Join(
		w.expectRequests(user, 0, func(r cluster.Request) bool {
			return r.Code == http.StatusUnauthorized || r.Code == http.StatusForbidden
		}),
		w.expectRequests(cluster.Controller, 0, func(cluster.Request) bool { return true }),
	)
}

func (w *world) copyEntryPoint(imageName, archive, destination string) error {
	tag, err := name.NewTag(imageName)
	if err != nil {
		return err
	}
	image, err := tarball.ImageFromPath(filepath.Join(w.dir, archive), &tag)
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	program, mode, err := fileOf(image, config.Config.Entrypoint[0])
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.dir, destination), program, mode)
}

func fileOf(image containerv1.Image, path string) ([]byte, os.FileMode, error) {
	flattened := mutate.Extract(image)
	defer flattened.Close()
	files := tar.NewReader(flattened)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, 0, fmt.Errorf("looking for %s in the image: %w", path, err)
		}
		if "/"+header.Name == path {
			content, err := io.ReadAll(files)
			return content, header.FileInfo().Mode(), err
		}
	}
}
