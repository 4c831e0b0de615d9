package steps

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cucumber/godog"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

// hiddenRegistry is a name for the scenario's registry that only the proxies know.
const hiddenRegistry = "registry.corp.test"

// A proxy is named by a variable: ${CORP} is its URL and ${CORP_ADDRESS} its host:port.
// The certificate of the CA "old" is in ${DIR}/old.pem.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		n := &network{world: w, proxies: map[string]*forwardproxy.Proxy{}, authorities: map[string]*forwardproxy.Authority{}}
		const proxy = `the forward proxy ([A-Z]+)`
		sc.Step(`^the private CAs? `+quotedList+`$`, n.makeAuthorities)
		sc.Step(`^`+proxy+`$`, n.startProxy)
		sc.Step(`^`+proxy+` requires the login "(\w+):([^"]+)"$`, func(name, user, password string) { n.proxies[name].RequireCredentials(user, password) })
		sc.Step(`^`+proxy+` intercepts TLS with the CA `+quoted+`$`, func(name, ca string) { n.proxies[name].Intercept(n.authorities[ca]) })
		sc.Step(`^`+proxy+` tunnels to a registry certified by the CA `+quoted+`$`, n.tunnel)
		sc.Step(`^`+proxy+` is down$`, func(name string) { n.proxies[name].Close() })
		sc.Step(`^`+proxy+` is up$`, func(name string) error { return n.proxies[name].Resume() })
		sc.Step(`^`+proxy+` has carried `+quotedList+`$`, n.hasCarried)
		sc.Step(`^every request to the registry was intercepted by `+proxy+`$`, n.interceptedAll)

		sc.Step(`^the ClusterProxy is:$`, func(spec *godog.DocString) error {
			return w.apply("apiVersion: " + revisorv1.GroupVersion.String() + "\nkind: ClusterProxy\nmetadata: {name: cluster}\nspec:\n" + indent(spec.Content))
		})
		sc.Step(`^the ClusterProxy reports `+conditionPhrase+`$`, w.clusterProxyReports)
		sc.Step(`^the proxy login in the Secret `+quoted+` is "(\w+):([^"]+)"$`, func(name, user, password string) error {
			return w.apply(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s}\nstringData: {username: %q, password: %q}",
				name, systemNamespace, user, password))
		})
		sc.Step(`^the CA bundle in the ConfigMap "([^/"]+)/([^"]+)" is `+quotedList+`$`, n.writeBundle)
		sc.Step(`^the ConfigMap "([^/"]+)/([^"]+)" holds the system's roots and (?:no private CA|only the CAs? `+quotedList+`)$`, n.configMapHolds)
		sc.Step(`^every container of `+quoted+` trusts the system's roots and only the CAs? `+quotedList+`$`, n.containersTrust)
		sc.Step(`^the cluster serves OpenShift's configuration kinds$`, w.serveOpenShiftKinds)
		sc.Step(`^no metric holds `+quotedList+`$`, func(parts string) error {
			page, err := httpGet(w.ctx, w.controller.metricsURL)
			return cmp.Or(err, containsNone("the metrics page", page, parts))
		})
		// This is for objects in kube-system and ServiceCIDRs, which the next scenario would inherit.
		sc.Step(`^the scenario ends by running `+commandLine+`$`, func(line string) { w.cleanUp(func() error { return w.run(line, "") }) })
	})
}

// network is the proxies and CAs of a scenario.
type network struct {
	*world
	proxies     map[string]*forwardproxy.Proxy
	authorities map[string]*forwardproxy.Authority
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n" }

func (n *network) makeAuthorities(names string) error {
	for _, name := range unquote(names) {
		authority, err := forwardproxy.NewAuthority(name)
		if err != nil {
			return err
		}
		n.authorities[name] = authority
		if err := os.WriteFile(filepath.Join(n.dir, name+".pem"), []byte(authority.PEM), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (n *network) startProxy(name string) error {
	proxy, err := forwardproxy.Start()
	if err != nil {
		return err
	}
	n.cleanUp(func() error { proxy.Close(); return nil })
	n.proxies[name], n.vars[name], n.vars[name+"_ADDRESS"] = proxy, proxy.URL(), proxy.Address()
	return proxy.Route(hiddenRegistry, n.registry.Address)
}

func (n *network) tunnel(name, ca string) error {
	front, err := n.authorities[ca].Front(n.registry.Address)
	if err != nil {
		return err
	}
	n.cleanUp(func() error { front.Close(); return nil })
	return n.proxies[name].Route(hiddenRegistry, front.Address)
}

func (n *network) hasCarried(name, requests string) error {
	var carried strings.Builder
	for _, request := range n.proxies[name].Requests() {
		if !request.Refused {
			fmt.Fprintf(&carried, "%s %s%s\n", request.Method, request.Host, request.Path)
		}
	}
	return containsAll("what the proxy carried", carried.String(), requests)
}

func (n *network) interceptedAll(name string) error {
	if err := n.awaitIdle(); err != nil {
		return err
	}
	intercepted := slices.DeleteFunc(n.proxies[name].Requests(), func(r forwardproxy.Request) bool { return r.Refused || r.Method == http.MethodConnect })
	if served := n.registry.Requests(); served == 0 || served != int64(len(intercepted)) {
		return fmt.Errorf("the registry served %d requests, and the proxy carried %d", served, len(intercepted))
	}
	return nil
}

func (w *world) clusterProxyReports(conditionType, status, reason, parts string) error {
	return w.eventually(func() error {
		var clusterProxy revisorv1.ClusterProxy
		if err := w.client.Get(w.ctx, client.ObjectKey{Name: revisorv1.ClusterProxyName}, &clusterProxy); err != nil {
			return err
		}
		return hasCondition(&clusterProxy, clusterProxy.Status.Conditions, conditionType, status, reason, parts)
	})
}

// writeBundle takes the names of CAs. Any other item goes in as it is.
func (n *network) writeBundle(namespace, name, items string) error {
	var bundle strings.Builder
	for _, item := range unquote(items) {
		if authority, ok := n.authorities[item]; ok {
			item = authority.PEM
		}
		bundle.WriteString(item)
	}
	return n.apply(fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {ca-bundle.crt: %q}",
		name, namespace, strings.TrimSpace(bundle.String())))
}

func (n *network) configMapHolds(namespace, name, wanted string) error {
	return n.eventually(func() error { return n.checkBundle(namespace, name, "ca-bundle.crt", wanted) })
}

func (n *network) checkBundle(namespace, name, key, wanted string) error {
	var configMap corev1.ConfigMap
	if err := n.client.Get(n.ctx, client.ObjectKey{Namespace: namespace, Name: name}, &configMap); err != nil {
		return err
	}
	bundle := configMap.Data[key]
	for ca, authority := range n.authorities {
		if held := strings.Contains(bundle, authority.PEM); held != slices.Contains(unquote(wanted), ca) {
			return fmt.Errorf("whether the ConfigMap %s holds the CA %q: %t", name, ca, held)
		}
	}
	if strings.Count(bundle, "BEGIN CERTIFICATE") <= len(unquote(wanted)) {
		return fmt.Errorf("the ConfigMap %s lacks the system's roots", name)
	}
	return nil
}

// containersTrust follows the path that RHEL images read, and that the variables name, to its ConfigMap.
func (n *network) containersTrust(extension, wanted string) error {
	const file = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
	return n.eventually(func() error {
		pods, err := n.settledPods(extension)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE"} {
					if !slices.Contains(container.Env, corev1.EnvVar{Name: name, Value: file}) {
						return fmt.Errorf("container %s lacks %s=%s", container.Name, name, file)
					}
				}
				configMap, key := configMapAt(file, pod, container)
				if configMap == "" {
					return fmt.Errorf("container %s mounts nothing at %s", container.Name, file)
				}
				if err := n.checkBundle(pod.Namespace, configMap, key, wanted); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func configMapAt(file string, pod corev1.Pod, container corev1.Container) (name, key string) {
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name != mount.Name || volume.ConfigMap == nil {
				continue
			}
			for _, item := range volume.ConfigMap.Items {
				if path.Join(mount.MountPath, item.Path) == file {
					return volume.ConfigMap.Name, item.Key
				}
			}
		}
	}
	return "", ""
}

// serveOpenShiftKinds defines stand-ins with no schema and no status subresource, so that one apply sets spec and status.
func (w *world) serveOpenShiftKinds() error {
	for kind, plural := range map[string]string{"Proxy": "proxies", "Network": "networks", "Infrastructure": "infrastructures"} {
		if err := w.apply(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
			kind, plural)); err != nil {
			return err
		}
	}
	return nil
}
