package settings

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Lease is held by the controller that does the work, with or without leader election.
const Lease = "revisor"

// IsStopped reports whether no controller holds the Lease.
func IsStopped(ctx context.Context, c client.Client) (bool, error) {
	controller, err := Read(ctx, c)
	if err != nil && !errors.Is(err, ErrUnpublished) {
		return false, err
	}
	var lease coordinationv1.Lease
	err = c.Get(ctx, client.ObjectKey{Namespace: controller.Namespace, Name: Lease}, &lease)
	if client.IgnoreNotFound(err) != nil {
		return false, err
	}
	// The answer to a review has the API server's time. A workstation's clock may be minutes off.
	clock := &authenticationv1.SelfSubjectReview{}
	if err := c.Create(ctx, clock); err != nil {
		return false, err
	}
	return TimeLeft(lease.Spec, clock.CreationTimestamp.Time) <= 0, nil
}

// TimeLeft returns how long a lease is still held. It is not positive for one that is given up or has run out.
func TimeLeft(lease coordinationv1.LeaseSpec, now time.Time) time.Duration {
	if ptr.Deref(lease.HolderIdentity, "") == "" || lease.RenewTime == nil {
		return 0
	}
	return lease.RenewTime.Sub(now) + time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0))*time.Second
}
