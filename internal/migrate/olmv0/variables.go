package olmv0

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// Every viewer may read an extension, and its manifest is meant for Git. So it holds no secret, but refers to a Secret.

// Variables are the secret variables of a Subscription and its CSV, and the Secret that the move puts them in.
// The Secret is the user's: no extension owns it, and no manifest has it.
type Variables struct {
	// Secret is in the operator's namespace.
	Secret string `json:"secret"`
	// ByKey has each variable as it was under OLMv0.
	ByKey map[string]corev1.EnvVar `json:"byKey,omitempty"`
	// InUse is true once an undo has made the saved records refer to the Secret.
	InUse bool `json:"inUse,omitempty"`
}

const secretCure = "put the secret in a Secret, and refer to that by valueFrom, envFrom or a volume"

var (
	notInKey = regexp.MustCompile(`[^-._a-zA-Z0-9]`)
	// reference is what the kubelet replaces in a variable's value, but not in one that comes from a Secret.
	reference = regexp.MustCompile(`\$\([-._a-zA-Z0-9]+\)`)
)

// take makes the secret ones of some variables refer to the Secret, but for those that the bundle itself has.
func (v *Variables) take(env, shipped []corev1.EnvVar) error {
	for i, variable := range env {
		if !secret.InVariable(variable.Name, variable.Value) || slices.Contains(shipped, variable) {
			continue
		}
		if reference.MatchString(strings.ReplaceAll(variable.Value, "$$", " ")) {
			return obstacle(codeSecret, secretCure,
				"the variable %s holds a secret, and refers to another variable, which a Secret's value cannot", variable.Name)
		}
		source := &corev1.SecretKeySelector{Key: v.add(variable)}
		source.Name = v.Secret
		env[i] = corev1.EnvVar{Name: variable.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: source}}
	}
	return nil
}

// add returns the variable's key. Two containers may have other values under one name.
func (v *Variables) add(variable corev1.EnvVar) string {
	for n := 1; ; n++ {
		key := numbered(notInKey.ReplaceAllString(variable.Name, "_"), n)
		if held, taken := v.ByKey[key]; !taken || held == variable {
			v.ByKey[key] = variable
			return key
		}
	}
}

func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, n)
}

// takeFromCSV returns a copy of a CSV in which the secret variables that were edited into it refer to the Secret.
func (v *Variables) takeFromCSV(
	csv *v1alpha1.ClusterServiceVersion, b *bundle.Bundle,
) (*v1alpha1.ClusterServiceVersion, error) {
	containersOf := func(deployments []v1alpha1.StrategyDeploymentSpec) (all []corev1.Container) {
		for _, deployment := range deployments {
			pod := deployment.Spec.Template.Spec
			all = slices.Concat(all, pod.InitContainers, pod.Containers)
		}
		return all
	}
	var shipped []corev1.EnvVar
	for _, container := range containersOf(b.CSV.Spec.Install.StrategySpec.DeploymentSpecs) {
		shipped = append(shipped, container.Env...)
	}
	csv = csv.DeepCopy()
	take := func(container corev1.Container) error { return v.take(container.Env, shipped) }
	return csv, each(containersOf(csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs), take)
}

// data has the values as the pods have been getting them.
func (v *Variables) data() map[string][]byte {
	data := map[string][]byte{}
	for key, variable := range v.ByKey {
		data[key] = []byte(strings.ReplaceAll(variable.Value, "$$", "$"))
	}
	return data
}

func (v *Variables) keys() string { return strings.Join(slices.Sorted(maps.Keys(v.ByKey)), ", ") }

// refer has each variable in decoded JSON that went into one of these keys refer to that key.
func (v *Variables) refer(content any, keys []string) {
	for _, item := range asList(content) {
		v.refer(item, keys)
	}
	fields := asMap(content)
	for _, key := range keys {
		if was := v.ByKey[key]; fields["name"] == was.Name && fields["value"] == was.Value {
			delete(fields, "value")
			fields["valueFrom"] = map[string]any{"secretKeyRef": map[string]any{"name": v.Secret, "key": key}}
		}
	}
	for _, member := range fields {
		v.refer(member, keys)
	}
}

// nameVariables finds a name that no Secret has, so that none is overwritten.
func (d *draft) nameVariables(ctx context.Context) error {
	for n := 1; ; n++ {
		name := numbered(d.name+"-env", n)
		existing, err := move.Get(ctx, d.Client, identity(secretType, d.operator.namespace, name))
		if existing == nil {
			d.variables = &Variables{Secret: name, ByKey: map[string]corev1.EnvVar{}}
			return err
		}
	}
}

// storeVariables creates the Secret before anything refers to it.
func (m *Mover) storeVariables(ctx context.Context, r *Record) error {
	if r.Variables == nil {
		return nil
	}
	id := r.beside(secretType, r.Variables.Secret)
	wanted := &corev1.Secret{Data: r.Variables.data()}
	wanted.SetGroupVersionKind(secretType)
	wanted.Namespace, wanted.Name = id.Namespace, id.Name
	wanted.Annotations = map[string]string{MovedFromAnnotation: r.Key().String()}
	if err := m.Ensure(ctx, wanted); err != nil {
		return err
	}
	if live, err := move.Get(ctx, m.Client, id); live == nil || r.isOf(live) {
		return err
	}
	return fmt.Errorf("someone else has created %s meanwhile; use --undo, and then move it anew", id)
}

// noteVariables has the record refer to the Secret for each value that has been changed there since the move.
// The former value, such as a token that was revoked, must not come back.
func (m *Mover) noteVariables(ctx context.Context, r *Record) error {
	if r.Variables == nil {
		return nil
	}
	var live corev1.Secret
	err := m.Client.Get(ctx, client.ObjectKey{Namespace: r.Key().Namespace, Name: r.Variables.Secret}, &live)
	var changed []string
	for key, former := range r.Variables.data() {
		if value, exists := live.Data[key]; exists && r.isOf(&live) && !bytes.Equal(value, former) {
			changed = append(changed, key)
		}
	}
	r.Variables.refer(r.Subscription.Object["spec"], changed)
	r.Variables.refer(r.CSV.Object["spec"], changed)
	for _, saved := range r.Objects {
		r.Variables.refer(saved.Object.Object["spec"], changed)
	}
	r.Variables.InUse = len(changed) > 0
	return client.IgnoreNotFound(err)
}

// dropVariables deletes the Secret if OLMv0's records have all its values again.
func (m *Mover) dropVariables(ctx context.Context, r *Record) error {
	if r.Variables == nil {
		return nil
	}
	id := r.beside(secretType, r.Variables.Secret)
	if r.Variables.InUse {
		m.Did(fmt.Sprintf("kept %s, which has newer values, and which OLMv0's records now refer to", id))
		return nil
	}
	return m.Remove(ctx, id, func(live *object) bool { return r.isOf(live) })
}
