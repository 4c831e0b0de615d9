package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/cluster"
)

// A life is one chart's way from its install to its uninstall.
type life struct {
	*chartPackage
	// installed is the newest revision of the older version.
	installed *v1.ClusterExtensionRevision
	// older is what Helm renders for that version.
	older *template
	// unlike says where the cluster has differed from Helm's render. That stops no later step.
	unlike error
	// rights are its ServiceAccount, and that one's roles and bindings.
	rights  []unstructured.Unstructured
	failure error
	remarks []string
}

// tryCharts takes every chart through its life. The proxy is the whole cluster's, so they go in groups.
func (s *site) tryCharts(ctx context.Context, packages []pkg) error {
	score := score{total: len(packages)}
	charts := readCharts(ctx, packages, &score)
	for i, group := range inGroups(charts, max(s.workers, 1)) {
		start, lives := time.Now(), make([]*life, len(group))
		for j, c := range group {
			lives[j] = &life{chartPackage: c}
		}
		if err := s.live(ctx, lives, fmt.Sprintf("http://proxy-%d.example.com:3128", i)); err != nil {
			return err
		}
		for _, l := range lives {
			score.add(l.pkg, errors.Join(l.failure, l.unlike), time.Since(start))
			for _, remark := range l.remarks {
				fmt.Println("       ", remark)
			}
		}
	}
	return errors.Join(s.awaitClean(ctx, func(cluster.Added) bool { return true }), score.conclude(s.least))
}

// readCharts counts a chart that cannot be read as failed.
func readCharts(ctx context.Context, packages []pkg, score *score) (charts []*chartPackage) {
	for _, p := range packages {
		if c, err := readChart(ctx, p); err != nil {
			score.add(p, err, 0)
		} else {
			charts = append(charts, c)
		}
	}
	return charts
}

func (s *site) live(ctx context.Context, lives []*life, proxy string) error {
	step := func(name string, take func(context.Context, *life) error) {
		var group sync.WaitGroup
		for _, l := range lives {
			group.Go(func() {
				if l.failure != nil && name != "uninstall" {
					return
				}
				if err := take(ctx, l); err != nil {
					l.failure = errors.Join(l.failure, fmt.Errorf("%s: %w", name, err))
				}
			})
		}
		group.Wait()
	}
	step("install", s.installChart)
	step("install", func(ctx context.Context, l *life) (err error) {
		if l.older, err = s.templateOf(ctx, l, l.folders[0]); err == nil {
			l.noteUnlike("install", s.compare(ctx, l, l.older))
		}
		return err
	})
	s.proxy = proxy
	s.controller.Kill()
	mark, err := s.cluster.AuditMark()
	if err := errors.Join(err, s.startController("HTTPS_PROXY="+proxy)); err != nil {
		return err
	}
	step("proxy change", s.awaitProxy)
	step("proxy change", func(ctx context.Context, l *life) error {
		l.noteUnlike("proxy change", s.compare(ctx, l, l.older))
		return s.wroteOnlyWorkloads(mark, l)
	})
	step("upgrade", s.upgradeChart)
	step("rollback", s.rollBack)
	step("uninstall", s.uninstallChart)
	return s.alive(ctx)
}

func (l *life) noteUnlike(step string, err error) {
	if err != nil && l.unlike == nil {
		l.unlike = fmt.Errorf("%s: %w", step, err)
	}
}

// push publishes one of a chart's versions, and returns a source for it and its digest.
func (s *site) push(ctx context.Context, c *chartPackage, index int) (v1.SourceConfig, string, error) {
	version := c.versions[index]
	digest, err := s.registry.PushChart(ctx, c.extension()+"/"+version.Package, version.Version, version.Chart)
	return v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: &v1.ChartSource{
		Repository: "oci://" + s.registry.Address + "/" + c.extension(), Name: version.Package, Version: version.Version,
	}}, digest, err
}

func (s *site) installChart(ctx context.Context, l *life) error {
	source, digest, err := s.push(ctx, l.chartPackage, 0)
	if err != nil {
		return err
	}
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: l.extension()}, Spec: v1.ClusterExtensionSpec{
		Namespace: l.namespace, Install: v1.InstallConfig{CreateNamespace: true}, Source: source,
	}}
	if l.values != nil {
		inline := &apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `{"values":%s}`, l.values)}
		extension.Spec.Config = &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: inline}
	}
	if s.account {
		if err := s.grant(ctx, l); err != nil {
			return err
		}
		extension.Spec.Install.CreateNamespace = false
		extension.Spec.ServiceAccount = &v1.ServiceAccountReference{Name: installer}
	}
	if err := s.client.Create(ctx, extension); err != nil {
		return err
	}
	if err := s.await(ctx, func() error { return s.runs(ctx, l.pkg, digest) }); err != nil {
		return err
	}
	l.installed, err = s.newest(ctx, l)
	return err
}

func (s *site) newest(ctx context.Context, l *life) (*v1.ClusterExtensionRevision, error) {
	var list v1.ClusterExtensionRevisionList
	if err := s.client.List(ctx, &list, client.MatchingLabels(v1.OwnerLabels(l.extension()))); len(list.Items) == 0 {
		return nil, errors.Join(errors.New("it has no revision"), err)
	}
	byNumber := func(a, b v1.ClusterExtensionRevision) int { return int(a.Spec.Revision - b.Spec.Revision) }
	return new(slices.MaxFunc(list.Items, byNumber)), nil
}

func (s *site) awaitProxy(ctx context.Context, l *life) error {
	return s.await(ctx, func() error {
		rev, err := s.newest(ctx, l)
		switch {
		case err != nil:
			return err
		case rev.Spec.Key.ProxyHash == l.installed.Spec.Key.ProxyHash:
			return errors.New("no revision has the new proxy")
		case !revision.HasSucceeded(rev):
			return errors.Join(errors.New(rev.Name+" has not succeeded"), s.runs(ctx, l.pkg, ""))
		}
		l.installed = rev
		return nil
	})
}

// wroteOnlyWorkloads shows that no Secret has changed and no hook has run, and that the restart has found no drift.
func (s *site) wroteOnlyWorkloads(mark cluster.AuditMark, l *life) error {
	requests, err := s.cluster.RequestsSince(mark)
	for _, r := range requests {
		isWorkload := slices.Contains([]string{"deployments", "statefulsets", "daemonsets", "cronjobs"}, r.Resource)
		isItsOwn := r.Namespace == l.namespace || slices.ContainsFunc(revision.Identities(l.installed),
			func(id v1.ObjectIdentity) bool { return id.Namespace == r.Namespace && id.Name == r.Name })
		isRecord := strings.HasPrefix(r.Resource, "clusterextension")
		if r.User == cluster.Controller && r.Writes() && isItsOwn && !isWorkload && !isRecord {
			err = errors.Join(err, fmt.Errorf("the controller made the request %s", r))
		}
	}
	return err
}

func (s *site) edit(ctx context.Context, l *life, change func(*v1.ClusterExtensionSpec)) error {
	var extension v1.ClusterExtension
	if err := s.client.Get(ctx, client.ObjectKey{Name: l.extension()}, &extension); err != nil {
		return err
	}
	patch := client.MergeFrom(extension.DeepCopy())
	change(&extension.Spec)
	return s.client.Patch(ctx, &extension, patch)
}

func (s *site) upgradeChart(ctx context.Context, l *life) error {
	source, digest, err := s.push(ctx, l.chartPackage, len(l.versions)-1)
	if err == nil {
		err = s.edit(ctx, l, func(spec *v1.ClusterExtensionSpec) { spec.Source = source })
	}
	if err != nil {
		return err
	}
	if err := s.await(ctx, func() error { return s.runs(ctx, l.pkg, digest) }); err != nil {
		return err
	}
	newer, err := s.templateOf(ctx, l, l.folders[len(l.folders)-1], "--is-upgrade")
	if err == nil {
		l.noteUnlike("upgrade", s.compare(ctx, l, newer))
	}
	return err
}

// rollBack also passes if the checks refuse it for the sake of a CRD's objects.
func (s *site) rollBack(ctx context.Context, l *life) error {
	pin := func(spec *v1.ClusterExtensionSpec) { spec.Rollout.PinnedRevision = l.installed.Spec.Revision }
	if err := s.edit(ctx, l, pin); err != nil {
		return err
	}
	return s.await(ctx, func() error {
		rev, err := s.newest(ctx, l)
		if err != nil {
			return err
		}
		isOther := func(finding v1.Finding) bool { return finding.Code != check.CodeRollbackUnsafe }
		if findings := rev.Status.Findings; len(findings) > 0 && !slices.ContainsFunc(findings, isOther) {
			l.remarks = append(l.remarks, "no rollback: "+meta.FindStatusCondition(rev.Status.Conditions, v1.TypeValidated).Message)
			return nil
		}
		if err = s.runs(ctx, l.pkg, l.installed.Spec.Key.BundleDigest); err == nil {
			l.noteUnlike("rollback", s.compare(ctx, l, l.older))
		}
		return err
	})
}

// uninstallChart expects only those objects to stay that the chart asks for, and then deletes them.
func (s *site) uninstallChart(ctx context.Context, l *life) error {
	if err := errors.Join(s.uninstall(ctx, l.pkg), s.revoke(ctx, l)); err != nil {
		return err
	}
	made := func(o cluster.Added) bool { return l.made(o) || o.Namespace == l.namespace }
	isKept := func(o cluster.Added) bool { return made(o) && guard.IsMarkedKeep(o.Annotations) }
	if err := s.awaitClean(ctx, func(o cluster.Added) bool { return made(o) && !isKept(o) }); err != nil {
		return err
	}
	added, listErr := s.empty.Added(ctx)
	objects, err := metadata.NewForConfig(s.cluster.Config())
	if err := errors.Join(listErr, err); err != nil {
		return err
	}
	kept := slices.DeleteFunc(added, func(o cluster.Added) bool { return !isKept(o) })
	if len(kept) > 0 {
		l.remarks = append(l.remarks, fmt.Sprintf("kept by their resource policy: %d", len(kept)))
	}
	for _, o := range kept {
		err = errors.Join(err, objects.Resource(o.Resource).Namespace(o.Namespace).Delete(ctx, o.Name, metav1.DeleteOptions{}))
	}
	return err
}
