package v1

// ExtensionRole returns the name of the ClusterRole that the controller keeps for an extension under --delegation.
func ExtensionRole(extension string) string { return "revisor:extension:" + extension }
