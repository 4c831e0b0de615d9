package catalog

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/resolve"
)

// InstalledBy returns the packages that extensions have rolled out, from a catalog or from an image.
func InstalledBy(extensions []v1.ClusterExtension) []Member {
	var members []Member
	for i := range extensions {
		extension := &extensions[i]
		bundle := resolve.KnownOf(extension, nil).Installed
		if bundle == nil || extension.DeletionTimestamp != nil {
			continue
		}
		if version, err := ParseVersion(bundle.Version); err == nil {
			members = append(members, Member{Package: bundle.Package, Bundle: &Bundle{Name: bundle.Name, Version: version}})
		}
	}
	return members
}
