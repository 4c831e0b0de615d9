package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterProxyName is the only name that a ClusterProxy may have.
const ClusterProxyName = "cluster"

// Reasons of a ClusterProxy's conditions, beside those that it shares with extensions.
const (
	// ReasonValidating means that the proxy is being probed.
	ReasonValidating = "Validating"
	// ReasonNeverValid means that no version of the spec has passed its checks.
	ReasonNeverValid = "NeverValid"
	// ReasonInvalidProxyConfig means that a field, the Secret, the CA or a probe is at fault.
	ReasonInvalidProxyConfig = "InvalidProxyConfig"
	// ReasonClusterFactsUnreadable means that an input of status.noProxy cannot be read, so its last value is used.
	ReasonClusterFactsUnreadable = "ClusterFactsUnreadable"
)

// ClusterProxy sets the proxy and trusted CA of every extension, and of Revisor's own pulls.
// A change takes effect only once it has been validated.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=olm
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=revisor"
// +kubebuilder:printcolumn:name="HTTP Proxy",type=string,JSONPath=`.status.httpProxy`
// +kubebuilder:printcolumn:name="HTTPS Proxy",type=string,JSONPath=`.status.httpsProxy`
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.conditions[?(@.type=='Available')].status`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.conditions[?(@.type=='Degraded')].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Extensions,type=string,JSONPath=`.status.extensions`
// +kubebuilder:printcolumn:name=Problem,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=='Degraded')].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="a cluster has one ClusterProxy, which must be named cluster"
type ClusterProxy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec ClusterProxySpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ClusterProxyStatus `json:"status,omitzero"`
}

// ClusterProxyList is a list of ClusterProxies.
//
// +kubebuilder:object:root=true
type ClusterProxyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterProxy `json:"items"`
}

// ClusterProxySpec is the settings to validate. Empty, it means no proxy, whatever other sources say.
//
// +kubebuilder:validation:XValidation:rule="!has(self.httpProxy) || !self.httpProxy.contains('@') || oldSelf.hasValue() && has(oldSelf.value().httpProxy) && oldSelf.value().httpProxy == self.httpProxy",optionalOldSelf=true,fieldPath=".httpProxy",message="must hold no login, since every viewer can read it; put username and password in a Secret in Revisor's namespace, and name that in spec.credentialsSecretRef"
// +kubebuilder:validation:XValidation:rule="!has(self.httpsProxy) || !self.httpsProxy.contains('@') || oldSelf.hasValue() && has(oldSelf.value().httpsProxy) && oldSelf.value().httpsProxy == self.httpsProxy",optionalOldSelf=true,fieldPath=".httpsProxy",message="must hold no login, since every viewer can read it; put username and password in a Secret in Revisor's namespace, and name that in spec.credentialsSecretRef"
type ClusterProxySpec struct {
	// HTTPProxy is the http:// URL of the proxy for HTTP requests. Its login goes in credentialsSecretRef.
	// +optional
	HTTPProxy string `json:"httpProxy,omitempty"`
	// HTTPSProxy is the http:// or https:// URL of the proxy for HTTPS requests. Its login goes in credentialsSecretRef.
	// +optional
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	// NoProxy is a comma-separated list of domains, IP addresses and CIDRs to reach directly, or "*".
	// The cluster's own names and networks are added to it.
	// +optional
	NoProxy string `json:"noProxy,omitempty"`
	// ReadinessEndpoints are URLs that must all answer, through the proxy, before the settings are used.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +optional
	ReadinessEndpoints []string `json:"readinessEndpoints,omitempty"`
	// TrustedCA names a ConfigMap in Revisor's namespace. Its key ca-bundle.crt holds
	// PEM certificates to trust beside the system's roots.
	// +optional
	TrustedCA SystemObjectReference `json:"trustedCA,omitzero"`
	// CredentialsSecretRef names a Secret in Revisor's namespace. Its keys username and password go into both URLs.
	// +optional
	CredentialsSecretRef SystemObjectReference `json:"credentialsSecretRef,omitzero"`
}

// SystemObjectReference names an object in Revisor's namespace.
type SystemObjectReference struct {
	// Name is the object's name. Empty means none.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$`
	// +optional
	Name string `json:"name,omitempty"`
}

// ClusterProxyStatus is the settings in effect: the last that were validated.
type ClusterProxyStatus struct {
	// ObservedGeneration is the generation that this status speaks of.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// HTTPProxy is the proxy for HTTP requests, without its credentials.
	// +optional
	HTTPProxy string `json:"httpProxy,omitempty"`
	// HTTPSProxy is the proxy for HTTPS requests, without its credentials.
	// +optional
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	// NoProxy is spec.noProxy with the cluster's own names and networks, normalised and sorted.
	// +optional
	NoProxy string `json:"noProxy,omitempty"`
	// Extensions says how many have these settings, and why the rest do not.
	// +optional
	Extensions string `json:"extensions,omitempty"`
	// Warnings name each field of the spec that holds a login, which every viewer can read.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// Conditions are Available, Progressing, Degraded, Ready, Reconciling and Stalled.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
