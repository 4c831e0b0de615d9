package proxy

import (
	"cmp"
	"slices"
)

type network struct {
	CIDR string `json:"cidr"`
}

type installConfig struct {
	Networking struct {
		MachineCIDR    string    `json:"machineCIDR"`
		MachineNetwork []network `json:"machineNetwork"`
	} `json:"networking"`
}

func (c installConfig) entries() []string {
	entries := []string{c.Networking.MachineCIDR}
	for _, machines := range c.Networking.MachineNetwork {
		entries = append(entries, machines.CIDR)
	}
	// These stand for "not known", and would turn the proxy off for every address.
	return slices.DeleteFunc(entries, func(cidr string) bool { return cidr == "0.0.0.0/0" || cidr == "::/0" })
}

type openShiftNetwork struct {
	Status struct {
		ClusterNetwork []network `json:"clusterNetwork"`
		ServiceNetwork []string  `json:"serviceNetwork"`
	} `json:"status"`
}

func (n openShiftNetwork) entries() []string {
	entries := slices.Clone(n.Status.ServiceNetwork)
	for _, pods := range n.Status.ClusterNetwork {
		entries = append(entries, pods.CIDR)
	}
	return entries
}

type openShiftInfrastructure struct {
	Status struct {
		APIServerInternalURL string `json:"apiServerInternalURL"`
		ControlPlaneTopology string `json:"controlPlaneTopology"`
		Platform             string `json:"platform"`
		PlatformStatus       struct {
			Type string `json:"type"`
			AWS  struct {
				Region string `json:"region"`
			} `json:"aws"`
			Azure struct {
				CloudName   string `json:"cloudName"`
				ARMEndpoint string `json:"armEndpoint"`
			} `json:"azure"`
		} `json:"platformStatus"`
	} `json:"status"`
}

func (i openShiftInfrastructure) entries() []string {
	const instanceMetadata = "169.254.169.254"
	platform := i.Status.PlatformStatus
	entries := []string{hostOf(i.Status.APIServerInternalURL)}
	if i.Status.ControlPlaneTopology == "External" {
		entries = append(entries, ".hypershift.local")
	}
	switch cmp.Or(platform.Type, i.Status.Platform) {
	case "AWS":
		entries = append(entries, instanceMetadata)
		if region := platform.AWS.Region; region == "us-east-1" {
			entries = append(entries, ".ec2.internal")
		} else if region != "" {
			entries = append(entries, "."+region+".compute.internal")
		}
	case "Azure":
		entries = append(entries, instanceMetadata)
		if cloud := platform.Azure.CloudName; cloud != "" && cloud != "AzurePublicCloud" {
			entries = append(entries, "168.63.129.16")
		}
		if platform.Azure.CloudName == "AzureStackCloud" {
			entries = append(entries, hostOf(platform.Azure.ARMEndpoint))
		}
	case "GCP":
		entries = append(entries, instanceMetadata, "metadata", "metadata.google.internal", "metadata.google.internal.")
	case "OpenStack":
		entries = append(entries, instanceMetadata)
	}
	return entries
}
