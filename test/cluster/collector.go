package cluster

// RestartGarbageCollector has it see new kinds now, and not in half a minute.
func (c *Cluster) RestartGarbageCollector() error {
	for i, p := range c.others {
		if p.Program() != "kube-controller-manager" {
			continue
		}
		restarted, err := p.Restart()
		if err != nil {
			return err
		}
		c.others[i] = restarted
	}
	return nil
}
