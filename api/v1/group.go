package v1

// The API groups under which Revisor can serve its kinds.
const (
	// OLMGroup is the default. It is OLMv1's, so the two cannot both serve it.
	OLMGroup = "olm.operatorframework.io"
	// RevisorGroup is for a cluster on which OLMv1 stays.
	RevisorGroup = "revisor-k8s.github.io"
)

// UseGroup sets the group of GroupVersion. A program works on one cluster, and a cluster has one Revisor,
// so it calls this once, before it builds a scheme or starts a goroutine that uses this package.
// The keys of labels and annotations are the same under either group.
func UseGroup(group string) { GroupVersion.Group = group }

// BesideOLMv1 reports whether OLMGroup, and whatever has its owner labels, is left to OLMv1.
func BesideOLMv1() bool { return GroupVersion.Group != OLMGroup }

// OwnerKind is the value of OwnerKindLabel. It keeps Revisor and OLMv1 from selecting each other's
// objects, even if two of their extensions have the same name.
func OwnerKind() string {
	if BesideOLMv1() {
		return ClusterExtensionKind + "." + GroupVersion.Group
	}
	return ClusterExtensionKind
}
