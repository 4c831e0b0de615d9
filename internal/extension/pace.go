package extension

import (
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// window holds an upgrade that nobody asked for until every policy has a window open.
func window(facts Facts, aim revision.Aim) (hold *Hold) {
	if !facts.beginsUnasked(aim) || approval(facts, aim) != nil {
		return nil
	}
	for _, p := range facts.Policies {
		if open, until := p.Window(facts.Now); !open && p.Invalid == nil && (hold == nil || until.After(hold.Until)) {
			hold = upgradeHold(facts, v1.ChangeAwaitingWindow, v1.ReasonAwaitingWindow,
				fmt.Sprintf("waits for a window of ClusterRolloutPolicy %s, which opens %s", p.Name, policy.Clock(until)))
			hold.Until = until
		}
	}
	return hold
}

// upgradeTurn holds an upgrade that nobody asked for until its policies admit it.
func upgradeTurn(facts Facts, aim revision.Aim) *Hold {
	if !facts.beginsUnasked(aim) || approval(facts, aim) != nil {
		return nil
	}
	if proxyTurn(facts, aim) != nil { // The upgrade would bring the proxy along.
		return upgradeHold(facts, v1.ChangeResolving, v1.ReasonAwaitingTurn, "waits for the proxy change, which comes first")
	}
	if why := facts.notAdmitted(v1.ChangeUpgrade, aim.Wanted.BundleDigest); why != "" {
		return upgradeHold(facts, v1.ChangeAwaitingTurn, v1.ReasonAwaitingTurn, why)
	}
	return nil
}

func upgradeHold(facts Facts, state v1.ChangeState, reason, why string) *Hold {
	message := fmt.Sprintf("the upgrade to %s %s", facts.Version, why)
	return &Hold{Scope: OnUpgrade, State: state, Reason: reason, Message: message, Offer: condition.True(v1.TypeUpgradeAvailable, reason, message)}
}

// proxyTurn keeps a new proxy from what runs until the policies admit it.
func proxyTurn(facts Facts, _ revision.Aim) *Hold {
	if !facts.proxyIsDue() {
		return nil
	}
	if why := facts.notAdmitted(v1.ChangeProxy, facts.ProxyDigest); why != "" {
		return &Hold{Scope: OnProxy, State: v1.ChangeAwaitingTurn, Reason: v1.ReasonAwaitingTurn, Message: "the proxy change " + why}
	}
	return nil
}

// notAdmitted says what a change waits for, or is "". The one that follows a change which is under way or has failed waits for nothing.
func (f Facts) notAdmitted(kind v1.ChangeKind, id string) string {
	if state, _ := trial(f.History, kind); state != "" {
		return ""
	}
	wave, _ := policy.WaveOf(f.Extension)
	for _, p := range f.Policies {
		switch paced := p.Status.Change(kind); {
		case p.Invalid != nil:
			return fmt.Sprintf("waits until ClusterRolloutPolicy %s is corrected: %v", p.Name, p.Invalid)
		case p.Admits(f.Extension.Name, kind, id):
		case len(paced.HaltedBy) > 0:
			return fmt.Sprintf("is halted under ClusterRolloutPolicy %s, since %s failed", p.Name, policy.Names(paced.HaltedBy))
		case paced.Kind != "" && paced.Wave < wave:
			return fmt.Sprintf("waits for wave %d of ClusterRolloutPolicy %s", paced.Wave, p.Name)
		default:
			return "waits for its turn under ClusterRolloutPolicy " + p.Name
		}
	}
	return ""
}
