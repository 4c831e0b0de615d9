package extension

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func pause(facts Facts, _ revision.Aim) *Hold {
	if !facts.Extension.Spec.Rollout.Paused {
		return nil
	}
	return &Hold{Scope: OnEverything, Reason: v1.ReasonPaused, Message: "paused; clear spec.rollout.paused to go on"}
}
