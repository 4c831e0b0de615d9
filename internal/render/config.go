package render

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// MaxConfigBytes is more than etcd would store in an extension.
const MaxConfigBytes = 2 << 20

const (
	configField   = "spec.config.inline"
	namespaceRule = "is not a namespace name; use at most 63 lower-case letters, digits and '-'"
)

// Config is the content of an extension's spec.config.inline.
type Config struct {
	WatchNamespace   string                       `json:"watchNamespace,omitempty"`
	DeploymentConfig *v1alpha1.SubscriptionConfig `json:"deploymentConfig,omitempty"`
	Patches          []Patch                      `json:"patches,omitempty"`
	OLMv0            OLMv0                        `json:"olmv0,omitzero"`
	// Values is a JSON object with sorted keys, or nil.
	Values      json.RawMessage `json:"values,omitempty"`
	ValuesFrom  []ValuesSource  `json:"valuesFrom,omitempty"`
	SkipHooks   []string        `json:"skipHooks,omitempty"`
	LeaveFields []LeftFields    `json:"leaveFields,omitempty"`
}

// OLMv0 asks for what OLMv0 gives an operator unasked, and OLMv1 does not.
type OLMv0 struct {
	// Permissions adds the rights of a webhook server.
	Permissions bool `json:"permissions,omitempty"`
	// OperatorCondition, if set, overrules the bundle's signs of whether the operator uses one.
	OperatorCondition *bool `json:"operatorCondition,omitempty"`
}

// A ConfigError lists what is wrong with a config. Only an edit can cure it.
type ConfigError struct {
	problems []document.Problem
}

// InvalidConfig returns the error of one field. path begins below spec.config.inline.
func InvalidConfig(path, message string) *ConfigError {
	return &ConfigError{[]document.Problem{{Path: path, Message: message}}}
}

// Error names each field by its path in an extension.
func (e *ConfigError) Error() string {
	var lines []string
	for _, problem := range e.problems {
		problem.Path = strings.TrimSuffix(configField+"."+problem.Path, ".")
		lines = append(lines, problem.Error())
	}
	return strings.Join(lines, "\n")
}

// In describes the error by the lines of the file that the config came from.
func (e *ConfigError) In(file string) string {
	var lines []string
	for _, problem := range e.problems {
		lines = append(lines, problem.In(file))
	}
	return strings.Join(lines, "\n")
}

// ParseConfig reads JSON or YAML. No data is the empty config. Its error is a *ConfigError.
func ParseConfig(data []byte) (Config, error) {
	if len(data) > MaxConfigBytes {
		return Config{}, InvalidConfig("", fmt.Sprintf("larger than %d MiB, which is the limit", MaxConfigBytes>>20))
	}
	doc, problem := document.ReadOne(data)
	if problem != nil {
		return Config{}, &ConfigError{[]document.Problem{*problem}}
	}
	if doc.Field("kind").Exists() && doc.Field("spec").Exists() {
		const message = "this is a whole manifest; give only the content of " + configField
		return Config{}, &ConfigError{[]document.Problem{{Line: doc.Line(), Message: message}}}
	}
	converted := doc.Convert(document.Options{Shape: reflect.TypeFor[Config](), DropNull: true})
	problems := slices.Concat(explainPatchText(converted.Invalid), pointToPatches(converted.Unknown), doc.Repeated)

	var config Config
	if len(converted.Invalid) == 0 {
		_ = kjson.Unmarshal(converted.JSON, &config) // Its conversion has judged every value.
		var invalid []document.Problem
		config.Values, invalid = readValues(doc)
		for _, problem := range append(invalid, config.check()...) {
			problem.Line = doc.LineOf(problem.Path)
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		slices.SortStableFunc(problems, func(a, b document.Problem) int { return a.Line - b.Line })
		return Config{}, &ConfigError{problems}
	}
	return config.normalized()
}

// CheckQuotes returns a *ConfigError if a config that ParseConfig reads has a number or a boolean in place of text.
// On its way into an extension such a value is retyped, so 1.20, 0027 and off arrive as 1.2, 23 and false.
//
// It is apart from ParseConfig, since a config that runs with such a value must still be read.
func CheckQuotes(data []byte) error {
	doc, problem := document.ReadOne(data)
	if problem != nil {
		return &ConfigError{[]document.Problem{*problem}}
	}
	converted := doc.Convert(document.Options{Shape: reflect.TypeFor[Config]()})
	if len(converted.Unquoted) > 0 {
		return &ConfigError{converted.Unquoted}
	}
	return nil
}

func explainPatchText(invalid []document.Problem) []document.Problem {
	for i, problem := range invalid {
		if strings.HasPrefix(problem.Path, "patches[") && strings.HasSuffix(problem.Path, "].patch") {
			invalid[i].Message += `; write "patch: |" and indent the patch below it`
		}
	}
	return invalid
}

// pointToPatches helps with what a Deployment has and deploymentConfig lacks, for which the nearest name would mislead.
func pointToPatches(unknown []document.Problem) []document.Problem {
	for i, problem := range unknown {
		name, _ := strings.CutPrefix(problem.Path, "deploymentConfig.")
		if strings.HasPrefix(problem.Path, "patches[") && strings.HasSuffix(name, "].path") {
			unknown[i].Message = "a patch reads no file or URL; put its text under patch"
		}
		ofDeployment := hasField[appsv1.DeploymentSpec](name) || hasField[corev1.PodSpec](name) ||
			hasField[corev1.Container](name)
		if ofDeployment && !hasField[v1alpha1.SubscriptionConfig](name) {
			unknown[i].Message = "unknown field; a Deployment's " + name + ` can be set under "patches"`
		}
	}
	return unknown
}

func hasField[T any](name string) bool {
	_, found := reflect.TypeFor[T]().FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
	return found
}

// normalized makes configs with the same canonical form render the same objects.
func (c Config) normalized() (Config, error) {
	c.WatchNamespace = strings.Join(c.watched(), ",")
	var normal Config
	if canonical := c.Canonical(); canonical != nil {
		if err := kjson.Unmarshal(canonical, &normal); err != nil {
			return Config{}, InvalidConfig("", err.Error())
		}
	}
	return normal, nil
}

// watched returns the namespaces that watchNamespace lists, sorted and each once.
func (c Config) watched() []string {
	if c.WatchNamespace == "" {
		return nil
	}
	namespaces := strings.Split(c.WatchNamespace, ",")
	for i := range namespaces {
		namespaces[i] = strings.TrimSpace(namespaces[i])
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// check finds what would make every Deployment invalid. The API server judges the rest.
func (c Config) check() []document.Problem {
	const maxProblems = 20
	var problems []document.Problem
	require := func(ok bool, message, path string, args ...any) {
		if !ok && len(problems) < maxProblems {
			problems = append(problems, document.Problem{Path: fmt.Sprintf(path, args...), Message: message})
		}
	}
	for _, namespace := range c.watched() {
		require(len(validation.IsDNS1123Label(namespace)) == 0, fmt.Sprintf("%q %s", namespace, namespaceRule),
			"watchNamespace")
	}
	require(len(c.Patches) <= maxPatches, fmt.Sprintf("more than %d, which is the limit; merge some",
		maxPatches), "patches")
	for i, patch := range c.Patches {
		_, err := patch.compile()
		require(err == nil, fmt.Sprint(err), "patches[%d]", i)
	}
	for i, source := range c.ValuesFrom {
		require((source.ConfigMapRef == nil) != (source.SecretRef == nil), "give either configMapRef or secretRef",
			"valuesFrom[%d]", i)
		id, _ := source.In("")
		require(id.Kind == "" || len(validation.IsDNS1123Subdomain(id.Name)) == 0,
			"give the name of a "+id.Kind+" in spec.namespace", "valuesFrom[%d]", i)
	}
	for i, left := range c.LeaveFields {
		_, err := compileTarget(left.Target)
		require(err == nil, fmt.Sprint(err), "leaveFields[%d]", i)
		require(len(left.Paths) > 0, "required", "leaveFields[%d].paths", i)
		for j, path := range left.Paths {
			require(pathFault(path) == "", pathFault(path), "leaveFields[%d].paths[%d]", i, j)
		}
	}
	if c.DeploymentConfig == nil {
		return problems
	}
	variables, volumes := map[string]bool{}, map[string]bool{}
	for i, variable := range c.DeploymentConfig.Env {
		require(variable.Name != "", "required", "deploymentConfig.env[%d].name", i)
		require(variable.Name == "" || !variables[variable.Name], variable.Name+" is given twice; remove one",
			"deploymentConfig.env[%d].name", i)
		require(variable.Value == "" || variable.ValueFrom == nil, "give value or valueFrom, not both",
			"deploymentConfig.env[%d]", i)
		variables[variable.Name] = true
	}
	for i, source := range c.DeploymentConfig.EnvFrom {
		require((source.ConfigMapRef == nil) != (source.SecretRef == nil), "give either configMapRef or secretRef",
			"deploymentConfig.envFrom[%d]", i)
	}
	for i, volume := range c.DeploymentConfig.Volumes {
		require(volume.Name != "", "required", "deploymentConfig.volumes[%d].name", i)
		require(volume.Name == "" || !volumes[volume.Name], volume.Name+" is given twice; remove one",
			"deploymentConfig.volumes[%d].name", i)
		volumes[volume.Name] = true
	}
	for i, mount := range c.DeploymentConfig.VolumeMounts {
		require(mount.Name != "", "required", "deploymentConfig.volumeMounts[%d].name", i)
		require(mount.MountPath != "", "required", "deploymentConfig.volumeMounts[%d].mountPath", i)
	}
	for i, toleration := range c.DeploymentConfig.Tolerations {
		require(toleration.Key != "" || toleration.Operator == corev1.TolerationOpExists,
			"give a key, or operator: Exists", "deploymentConfig.tolerations[%d]", i)
	}
	return problems
}

func (c Config) warnings() []string {
	if c.DeploymentConfig == nil || c.DeploymentConfig.Selector == nil {
		return nil
	}
	return []string{
		configField + ".deploymentConfig.selector is ignored: the settings apply to every Deployment of the bundle",
	}
}
