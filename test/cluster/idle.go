package cluster

// StopControllers leaves only etcd and the API server, for a test to which nothing but the stored objects matters.
func (c *Cluster) StopControllers() {
	for _, p := range c.others {
		if p.Program() != "etcd" {
			p.Kill()
		}
	}
}
