package proxy

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func entriesOf[Document interface{ entries() []string }](t *testing.T, text string) []string {
	t.Helper()
	var document Document
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return document.entries()
}

func TestMergedNoProxy(t *testing.T) {
	known := facts{
		"network":        entriesOf[openShiftNetwork](t, `status: {clusterNetwork: [{cidr: 10.0.0.0/14}], serviceNetwork: [172.30.0.0/16]}`),
		"infrastructure": entriesOf[openShiftInfrastructure](t, `status: {apiServerInternalURL: "https://api:6443", platformStatus: {type: None}}`),
		"installConfig":  entriesOf[installConfig](t, `networking: {machineNetwork: [{cidr: 0.0.0.0/0}]}`),
	}
	for noProxy, want := range map[string]string{
		"localhost,b": ".cluster.local,.svc,10.0.0.0/14,127.0.0.1,172.30.0.0/16,api,b,localhost",
		"*":           "*",
	} {
		if got := (candidate{HTTPProxy: p, NoProxy: noProxy}).settings(known).NoProxy; got != want {
			t.Errorf("%q: got %s, want %s", noProxy, got, want)
		}
	}
	if got := (candidate{}).settings(known).NoProxy; got != "" {
		t.Errorf("without a proxy, got %s", got)
	}
}

func TestPlatformEntries(t *testing.T) {
	for status, want := range map[string]string{
		`platformStatus: {type: AWS, aws: {region: us-east-1}}`:               "169.254.169.254 .ec2.internal",
		`platformStatus: {type: AWS, aws: {region: eu-west-2}}`:               "169.254.169.254 .eu-west-2.compute.internal",
		`platformStatus: {type: Azure, azure: {cloudName: AzurePublicCloud}}`: "169.254.169.254",
		`platformStatus: {type: GCP}`:                                         "169.254.169.254 metadata metadata.google.internal metadata.google.internal.",
		`platform: OpenStack, controlPlaneTopology: External`:                 ".hypershift.local 169.254.169.254",

		`platformStatus: {type: Azure, azure: {cloudName: AzureStackCloud, armEndpoint: "https://arm.test/"}}`: "169.254.169.254 168.63.129.16 arm.test",
	} {
		if got := strings.TrimSpace(strings.Join(entriesOf[openShiftInfrastructure](t, "status: {"+status+"}"), " ")); got != want {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}

func TestKubeadmEntries(t *testing.T) {
	entries := entriesOf[kubeadmConfig](t, `{controlPlaneEndpoint: "lb.test:6443", networking: {podSubnet: "10.244.0.0/16,fd00:1::/56", serviceSubnet: 10.96.0.0/12, dnsDomain: k8s.test}}`)
	if got, want := strings.Join(entries, " "), "10.244.0.0/16 fd00:1::/56 10.96.0.0/12 .k8s.test lb.test"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
