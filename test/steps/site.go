package steps

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/node"
)

// Every scenario finds these namespaces, empty.
const (
	operatorNamespace = "operators"
	systemNamespace   = "revisor-system"
)

// scheme holds the kinds that steps read as typed objects, with Revisor's under the group in use.
func scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(s), apiextensionsv1.AddToScheme(s), revisorv1.AddToScheme(s)); err != nil {
		panic(err)
	}
	return s
}

// site is a cluster that scenarios use, one after the other.
type site struct {
	crdFolder string
	external  string // the kubeconfig of the user's cluster; empty for a local one
	realNode  bool
	// crowded is true if other clusters run beside this one.
	crowded bool

	local    *cluster.Cluster
	node     *node.Node
	config   *rest.Config
	client   client.Client
	snapshot *cluster.Snapshot
	crds     map[string]string // the state of each CRD that scenarios start with
	crdSpecs map[string]string // digests, by UID and generation
	// olmV1Untouched is set on a cluster that has OLMv1.
	olmV1Untouched func(context.Context) error
}

func (s *site) kubeconfig(user cluster.User) string {
	if s.external != "" {
		return s.external
	}
	return s.local.Kubeconfig(user)
}

// open makes the site ready for a scenario.
func (s *site) open(ctx context.Context) (err error) {
	if s.snapshot != nil {
		return nil
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	s.config.WarningHandler = rest.NoWarnings{}
	if s.client, err = client.New(s.config, client.Options{Scheme: scheme()}); err != nil {
		return err
	}
	var extensions revisorv1.ClusterExtensionList
	if err := s.client.List(ctx, &extensions); err != nil {
		return err
	}
	if len(extensions.Items) > 0 {
		return errors.New("the cluster has ClusterExtensions; the features need one that can be thrown away")
	}
	for _, name := range []string{operatorNamespace, systemNamespace} {
		if err := s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	if s.olmV1Untouched = nil; revisorv1.BesideOLMv1() {
		if s.olmV1Untouched, err = installOLMv1(ctx, s.client); err != nil {
			return err
		}
	}
	s.crdSpecs = map[string]string{}
	if s.crds, err = s.crdStates(ctx); err != nil {
		return err
	}
	if s.local != nil {
		s.snapshot, err = s.local.TakeSnapshot(ctx, operatorNamespace, systemNamespace)
		return err
	}
	s.snapshot, err = cluster.TakeSnapshot(ctx, s.config, operatorNamespace, systemNamespace)
	return err
}

func (s *site) connect(ctx context.Context) (err error) {
	if s.external != "" {
		if s.config, err = clientcmd.BuildConfigFromFlags("", s.external); err != nil {
			return err
		}
		s.config.QPS = -1
		return cluster.InstallCRDs(ctx, s.config, s.crdFolder)
	}
	if s.local == nil {
		if err := s.start(ctx); err != nil {
			return errors.Join(err, s.close())
		}
	}
	s.config = s.local.Config()
	return nil
}

func (s *site) start(ctx context.Context) (err error) {
	if !s.realNode {
		var env []string
		if s.crowded {
			// With the cores busy, a second thread only spins, and memory that is given back is soon faulted in again.
			env = []string{"GOMAXPROCS=1", "GODEBUG=madvdontneed=0"}
		}
		s.local, err = cluster.Start(ctx, s.crdFolder, env...)
		return err
	}
	if err := node.Connect(ctx); err != nil {
		return err
	}
	if s.local, err = cluster.StartForNode(ctx, s.crdFolder, node.Host); err != nil {
		return err
	}
	s.node, err = node.Start(ctx, s.local.Config())
	return err
}

// reset removes what a scenario has left. A local cluster that it has damaged is replaced by the next open.
func (s *site) reset(ctx context.Context) error {
	if s.snapshot == nil {
		return nil
	}
	if s.local != nil {
		if err := s.local.StartAPIServer(ctx); err != nil {
			return errors.Join(err, s.close())
		}
	}
	if s.olmV1Untouched != nil {
		if err := s.olmV1Untouched(ctx); err != nil {
			return errors.Join(err, s.close())
		}
	}
	if err := s.snapshot.Restore(ctx); err != nil {
		return errors.Join(err, s.close())
	}
	if crds, err := s.crdStates(ctx); err != nil || !maps.Equal(crds, s.crds) {
		return errors.Join(err, s.close())
	}
	for _, name := range []string{operatorNamespace, systemNamespace} {
		var namespace corev1.Namespace
		if err := s.client.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil || namespace.DeletionTimestamp != nil {
			return errors.Join(client.IgnoreNotFound(err), s.close())
		}
		if len(namespace.Labels) > 1 || len(namespace.Annotations) > 0 || len(namespace.ManagedFields) > 1 {
			namespace.Labels, namespace.Annotations, namespace.ManagedFields = nil, nil, []metav1.ManagedFieldsEntry{{}}
			if err := s.client.Update(ctx, &namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

// crdStates returns a text for each CRD that is the same again once an edit has been undone.
func (s *site) crdStates(ctx context.Context) (map[string]string, error) {
	var crds metav1.PartialObjectMetadataList
	crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
	if err := s.client.List(ctx, &crds); err != nil {
		return nil, err
	}
	states := map[string]string{}
	for _, crd := range crds.Items {
		spec, err := s.crdSpec(ctx, crd.ObjectMeta)
		if err != nil {
			return nil, err
		}
		managers := sets.New[string]()
		for _, entry := range crd.ManagedFields {
			managers.Insert(entry.Manager)
		}
		states[crd.Name] = fmt.Sprint(crd.UID, crd.Labels, crd.Annotations, sets.List(managers), spec)
	}
	return states, nil
}

// crdSpec returns a digest of a CRD's spec, which it reads once for each generation.
func (s *site) crdSpec(ctx context.Context, meta metav1.ObjectMeta) (string, error) {
	generation := fmt.Sprint(meta.UID, "/", meta.Generation)
	if digest, known := s.crdSpecs[generation]; known {
		return digest, nil
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := s.client.Get(ctx, client.ObjectKey{Name: meta.Name}, &crd); err != nil {
		return "", err
	}
	spec, err := json.Marshal(crd.Spec)
	if err != nil {
		return "", err
	}
	s.crdSpecs[generation] = fmt.Sprintf("%x", sha256.Sum256(spec))
	return s.crdSpecs[generation], nil
}

func (s *site) close() (err error) {
	if s.node != nil {
		err = s.node.Stop()
	}
	if s.local != nil {
		err = errors.Join(err, s.local.Stop())
	}
	s.local, s.node, s.snapshot = nil, nil, nil
	return err
}
