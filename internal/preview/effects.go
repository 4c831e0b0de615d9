package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/catalog"
	clusterproxy "github.com/revisor-k8s/revisor/internal/controller/proxy"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/render"
)

// The steps here say what a catalog, a policy or the proxy does to the extensions.

// sides returns an item's object before and after.
func sides[T any](item *Item) (live, applied *T) {
	return any(item.live).(*T), any(item.applied).(*T) //nolint:forcetypeassert // The caller goes by the item's kind.
}

// fleetWith returns the cluster's extensions with the labels and specs that the manifests give them.
func (e Env) fleetWith(ctx context.Context, items []*Item) (states []subject, _ error) {
	extensions, histories, err := e.Cluster.Fleet(ctx)
	for i := range extensions {
		states = append(states, subject{extension: &extensions[i], history: histories[extensions[i].Name]})
	}
	for _, item := range items {
		wanted, isExtension := item.applied.(*v1.ClusterExtension)
		if !isExtension || item.Error != "" {
			continue
		}
		at := slices.IndexFunc(states, func(s subject) bool { return s.extension.Name == item.Name })
		if item.Deleted && at >= 0 {
			states = slices.Delete(states, at, at+1)
		} else if at < 0 {
			states = append(states, subject{extension: wanted})
		} else if applied, refusal := asApplied(states[at].extension, wanted); refusal == nil {
			states[at].extension = applied
		}
	}
	return states, err
}

// addEffects asks of each extension what becomes of it once a changed item is applied.
func (p *planner) addEffects(item *Item, on func(subject) string) error {
	states, err := p.fleet()
	for _, state := range states {
		if message := on(state); message != "" && state.extension.DeletionTimestamp == nil {
			item.Effects = append(item.Effects, Effect{state.extension.Name, message})
		}
	}
	if len(item.Effects) == 0 {
		item.Notes = append(item.Notes, "no extension is affected")
	}
	return err
}

// addCatalog pulls a catalog only if its image changes.
func (p *planner) addCatalog(ctx context.Context, item *Item) error {
	live, applied := sides[v1.ClusterCatalog](item)
	if !item.Changed {
		return nil
	}
	all, err := p.Catalogs()
	if err != nil {
		return err
	}
	next, named := catalog.Listed{ClusterCatalog: applied}, func(l catalog.Listed) bool { return l.Name == item.Name }
	image, err := p.Templates().ImageOf(ctx, applied)
	if err != nil {
		return err
	}
	served, _ := p.Templates().ImageOf(ctx, live) // If that is not known, the image is pulled.
	if at := slices.IndexFunc(all, named); at >= 0 && served == image {
		next.Index = all[at].Index
	}
	if next.Index == nil && catalog.Enabled(applied) {
		if next.Index, err = p.Registry.PullCatalog(ctx, image); err != nil {
			return err
		}
		item.Notes = append(item.Notes, next.Index.Warnings...)
	}
	all = append(slices.DeleteFunc(slices.Clone(all), named), next)
	slices.SortFunc(all, func(a, b catalog.Listed) int { return strings.Compare(a.Name, b.Name) })
	p.Catalogs = func() ([]catalog.Listed, error) { return all, nil }
	return nil
}

// planCatalog compares all the manifests' catalogs with the same, but for this one as it was.
func (p *planner) planCatalog(item *Item, before Env) error {
	if !item.Changed {
		return nil
	}
	old, _ := before.Catalogs() // addCatalog has read them.
	with, _ := p.Catalogs()
	without := slices.DeleteFunc(slices.Clone(with), func(l catalog.Listed) bool { return l.Name == item.Name })
	without = append(without, slices.DeleteFunc(slices.Clone(old),
		func(l catalog.Listed) bool { return l.Name != item.Name })...)
	return p.addEffects(item, func(state subject) string {
		if state.extension.Spec.Source.Catalog == nil {
			return ""
		}
		outcome := func(catalogs []catalog.Listed) string {
			switch version, warnings, err := extension.Destination(state.extension, state.history, catalogs); {
			case err != nil:
				return "cannot be resolved: " + err.Error()
			case len(warnings) > 0:
				return strings.Join(warnings, "\n")
			case version == deps.InstalledVersion(state.extension):
				return "stays at " + version
			case state.extension.Status.Install == nil:
				return "installs " + version
			default:
				return fmt.Sprintf("goes from %s to %s", deps.InstalledVersion(state.extension),
					version) + heldBy(state.extension.Spec.Rollout)
			}
		}
		if after := outcome(with); after != outcome(without) {
			return after
		}
		return ""
	})
}

func heldBy(rollout v1.RolloutConfig) string {
	switch {
	case rollout.Paused:
		return ", once it is resumed"
	case rollout.PinnedRevision != 0:
		return ", once it is unpinned"
	case rollout.Approval == v1.ApprovalManual:
		return ", once that is approved"
	case rollout.Approval == v1.ApprovalIfRisky:
		return ", with approval if that is risky"
	}
	return ""
}

func (p *planner) planPolicy(_ context.Context, item *Item) error {
	live, applied := sides[v1.ClusterRolloutPolicy](item)
	before, after := policy.Read([]v1.ClusterRolloutPolicy{*live})[0], policy.Read([]v1.ClusterRolloutPolicy{*applied})[0]
	if after.Invalid != nil || !item.Changed {
		return after.Invalid
	}
	all, err := p.Policies()
	if err != nil {
		return err
	}
	all = append(slices.DeleteFunc(slices.Clone(all),
		func(other policy.Policy) bool { return other.Name == item.Name }), after)
	p.Policies = func() ([]policy.Policy, error) { return all, nil }
	if open, until := after.Window(time.Now()); open && !until.IsZero() {
		item.Notes = append(item.Notes, "a window is open until "+until.UTC().Format(time.RFC3339))
	} else if !open {
		item.Notes = append(item.Notes, "the next window opens at "+until.UTC().Format(time.RFC3339))
	}
	if freeze := after.Freeze("", time.Now()); freeze != nil {
		item.Notes = append(item.Notes, "a freeze is in force "+policy.DescribeFreeze(freeze))
	} else if next := after.NextFreeze("", time.Now()); !next.IsZero() {
		item.Notes = append(item.Notes, "the next freeze begins "+policy.Clock(next))
	}
	return p.addEffects(item, func(state subject) string {
		var released string
		if !item.New && policy.Releases(before, after, state.extension, time.Now()) {
			released = "; the change that this policy holds now is let go"
		}
		switch wave, err := policy.WaveOf(state.extension); {
		case after.Selects(state.extension) && err != nil:
			return "is selected; " + err.Error()
		case after.Selects(state.extension) && after.Freeze(state.extension.Name, time.Now()) != nil:
			return fmt.Sprintf("is selected, in wave %d, and frozen", wave)
		case after.Selects(state.extension):
			return fmt.Sprintf("is selected, in wave %d%s", wave, released)
		case !item.New && before.Selects(state.extension):
			return "is no longer selected" + released
		}
		return ""
	})
}

func (p *planner) planProxy(_ context.Context, item *Item) error {
	live, applied := sides[v1.ClusterProxy](item)
	item.Notes = append(item.Notes, clusterproxy.Warnings(applied.Spec)...)
	if err := clusterproxy.Check(applied.Spec); err != nil || !item.Changed {
		return err
	}
	item.Notes = append(item.Notes, "it takes effect only once the controller has probed the proxy, and has read any Secret and ConfigMap that it names")
	proxies := &p.Controller.Proxy
	proxies.Settings, proxies.Frozen = clusterproxy.Predict(*live, applied.Spec, proxies.Settings), ""
	if live.Status.NoProxy == "" && proxies.Settings.HasProxy() {
		item.Notes = append(item.Notes, "the controller will add the cluster's own addresses to NO_PROXY")
	}
	policies, _ := p.Policies() // Without them, a restart is only not known to wait.
	return p.addEffects(item, func(state subject) string {
		running, spec := state.history.Running(), state.extension.Spec
		if running == nil {
			return ""
		}
		names := changedVariables(running, spec.Config, proxies.Settings)
		restart := "restarts for " + strings.Join(names, ", ")
		switch {
		case len(names) == 0:
			return ""
		case spec.Rollout.Paused:
			return restart + ", once it is resumed"
		case slices.ContainsFunc(policies, func(p policy.Policy) bool { return p.Selects(state.extension) }):
			return restart + ", in its turn"
		}
		return restart
	})
}

// changedVariables names the settings that differ from a revision's, but for those that a config overrides.
func changedVariables(running *v1.ClusterExtensionRevision, config *v1.ExtensionConfig, next proxy.Settings) []string {
	if config != nil && config.Inline != nil {
		if parsed, err := render.ParseConfig(config.Inline.Raw); err == nil && parsed.DeploymentConfig != nil {
			next = next.Overridden(parsed.DeploymentConfig.Env)
		}
	}
	before, _ := labels.ConvertSelectorToLabelsMap(running.Annotations[v1.ProxyPartsAnnotation]) // If damaged, all differ.
	after := fingerprint.Proxy{
		HTTPProxy: next.HTTPProxy, HTTPSProxy: next.HTTPSProxy, NoProxy: next.NoProxy, TrustedCA: next.TrustedCA,
	}.Parts()
	names := []string{proxy.HTTPProxyVariable, proxy.HTTPSProxyVariable, proxy.NoProxyVariable, "trustedCA"}
	return slices.DeleteFunc(names, func(name string) bool { return before[name] == after[name] })
}
