package check

import (
	"cmp"
	"fmt"

	"github.com/blang/semver/v4"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// isFromLaterVersion reports whether a CRD that was there before an install has been written for a later version.
// A union is one, whatever it is stamped with.
func isFromLaterVersion(live *crd, version string) bool {
	if digestOf(live) == unionDigest {
		return true
	}
	written, writtenErr := semver.ParseTolerant(writtenFor(live))
	wanted, err := semver.ParseTolerant(version)
	return cmp.Or(writtenErr, err) == nil && written.GT(wanted)
}

// writtenFor returns the version of the bundle that a CRD came from, or "".
func writtenFor(live *crd) string {
	if stamp := revision.ParseStamp(live.Annotations[v1.WrittenForAnnotation]); stamp != nil {
		return stamp.Version
	}
	return ""
}

// cureAtInstall is for an install that a CRD which is already there blocks. An upgrade's cure needs an operator that
// runs, and so does each finalizer of the CRD's objects.
func cureAtInstall(live *crd, extension, version, cure string) string {
	former := live.Labels[v1.OwnerNameLabel]
	if former != "" && former != extension && isFromLaterVersion(live, version) {
		return fmt.Sprintf("if the extension %q left this CRD, install under that name, which keeps it", former)
	}
	return fmt.Sprintf("first install %s, and upgrade from there; for that upgrade: %s",
		cmp.Or(writtenFor(live), "the version that this CRD came from"), cure)
}
