package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/render"
)

// specFlags are the parts of a spec that both install and upgrade can set.
type specFlags struct {
	version, configFile string
	watchNamespace      string
	channels, catalogs  []string
	constraint          v1.UpgradeConstraintPolicy
	approval            v1.Approval
	onFailure           v1.FailurePolicy
	crdSafety           v1.CRDUpgradeSafetyEnforcement
	collisions          v1.CollisionProtection
	verifyFor           string
	deadlineMinutes     int32
	chart               *chartFlags
	// config reads configFile once, since that may be standard input.
	config func() (*v1.ExtensionConfig, error)
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	f, flags := &specFlags{chart: addChartFlags(cmd)}, cmd.Flags()
	f.config = sync.OnceValues(func() (*v1.ExtensionConfig, error) { return readInlineConfig(cmd, f.configFile) })
	flags.StringVar(&f.version, "version", "", "version or range of a package or a chart, such as 1.2.3 or 1.x; empty is the newest")
	flags.StringSliceVar(&f.channels, "channel", nil,
		`channels of a package to choose from; "" is all. Without this or --version, install takes the default channel`)
	flags.StringSliceVar(&f.catalogs, "catalog", nil, `ClusterCatalogs to choose from, by name; "" is all`)
	flags.StringVar(&f.configFile, "config", "", "a `FILE` with the content of spec.config.inline, or - for standard input")
	flags.StringVar(&f.watchNamespace, "watch-namespace", "",
		"the `NAMESPACES` that the operator manages, as a or a,b; empty is the bundle's default")
	flags.Int32Var(&f.deadlineMinutes, "progress-deadline", 0, "minutes after which a rollout counts as failed")
	flags.StringVar(&f.verifyFor, "verify-for", "",
		"judge each rollout by the operator's custom resources after a `DURATION`, such as 10m, or "+verifyOff)
	addChoice(cmd, &f.constraint, "upgrade-constraint", "", "whether the catalog's upgrade graph binds",
		v1.UpgradeConstraintPolicyCatalogProvided, v1.UpgradeConstraintPolicySelfCertified)
	addChoice(cmd, &f.approval, "approval", "", "whether a new bundle waits for approval", v1.ApprovalAutomatic,
		v1.ApprovalManual, v1.ApprovalIfRisky)
	addChoice(cmd, &f.onFailure, "on-failure", "", "what happens when the deadline passes, or a verification fails", v1.FailurePolicyWait,
		v1.FailurePolicyRollback)
	addChoice(cmd, &f.crdSafety, "crd-safety", "", "which CRD changes block an upgrade", v1.EnforcementInUse,
		v1.EnforcementStrict, v1.EnforcementNone)
	addChoice(cmd, &f.collisions, "collision-protection", "", "which existing objects may be adopted",
		v1.CollisionProtectionPrevent, v1.CollisionProtectionIfNoController, v1.CollisionProtectionNone)
	return f
}

// apply sets the fields whose flags were given.
func (f *specFlags) apply(cmd *cobra.Command, spec *v1.ClusterExtensionSpec) error {
	given := cmd.Flags().Changed
	if catalog := spec.Source.Catalog; catalog != nil {
		if given("version") {
			setVersion(cmd, &catalog.Version, &catalog.Digest, f.version)
		}
		if given("channel") {
			catalog.Channels = f.channels
		}
		if given("catalog") {
			catalog.Selector = catalogSelector(f.catalogs)
			if _, err := metav1.LabelSelectorAsSelector(catalog.Selector); err != nil {
				return fmt.Errorf("--catalog takes the names of ClusterCatalogs: %w", err)
			}
		}
		catalog.UpgradeConstraintPolicy = cmp.Or(f.constraint, catalog.UpgradeConstraintPolicy)
	} else if chart := spec.Source.Chart; chart != nil {
		if given("channel") || given("catalog") || given("upgrade-constraint") {
			return errors.New("--channel, --catalog and --upgrade-constraint are for a package; a chart has --version and --step")
		}
		if given("version") {
			setVersion(cmd, &chart.Version, &chart.Digest, f.version)
		}
	} else if given("version") || given("channel") || given("catalog") || given("upgrade-constraint") {
		return errors.New("--version, --channel, --catalog and --upgrade-constraint are for a package; an image is its own version")
	}
	if err := f.chart.apply(spec.Source.Chart); err != nil {
		return err
	}
	spec.Rollout.Approval = cmp.Or(f.approval, spec.Rollout.Approval)
	spec.Rollout.OnFailure = cmp.Or(f.onFailure, spec.Rollout.OnFailure)
	spec.Install.CollisionProtection = cmp.Or(f.collisions, spec.Install.CollisionProtection)
	safety := &spec.Install.Preflight.CRDUpgradeSafety
	safety.Enforcement = cmp.Or(f.crdSafety, safety.Enforcement)
	if given("progress-deadline") {
		spec.ProgressDeadlineMinutes = f.deadlineMinutes
	}
	if f.verifyFor != "" {
		if err := setVerifyPeriod(&spec.Rollout, f.verifyFor); err != nil {
			return err
		}
	}
	var err error
	if f.configFile != "" {
		hadValues := hasValues(spec.Config)
		spec.Config, err = f.config()
		if err == nil && hadValues && !hasValues(spec.Config) && !f.chart.resetValues {
			return errors.New("--config replaces the whole config, and would drop the chart's values; " +
				"put them in the file, or add --reset-values")
		}
	}
	if err == nil && given("watch-namespace") {
		spec.Config, err = withWatchNamespace(spec.Config, f.watchNamespace)
	}
	if err != nil {
		return err
	}
	return f.chart.applyValues(cmd, spec)
}

func hasValues(config *v1.ExtensionConfig) bool {
	if config == nil || config.Inline == nil {
		return false
	}
	parsed, _ := render.ParseConfig(config.Inline.Raw) // An invalid one has never run.
	return len(parsed.Values)+len(parsed.ValuesFrom) > 0
}

// setVersion clears a digest that the spec had, which would keep the extension at the version that it leaves.
func setVersion(cmd *cobra.Command, version, digest *string, wanted string) {
	isInName := *digest != "" && strings.HasSuffix(strings.Join(cmd.Flags().Args(), " "), *digest)
	if *digest != "" && *version != wanted && !isInName {
		printWarnings(cmd, []string{"the digest " + *digest + " is no longer asked for, since --version takes its place"})
		*digest = ""
	}
	*version = wanted
}

func catalogSelector(names []string) *metav1.LabelSelector {
	switch len(names) {
	case 0:
		return nil
	case 1:
		return &metav1.LabelSelector{MatchLabels: map[string]string{v1.CatalogNameLabel: names[0]}}
	}
	return &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1.CatalogNameLabel, Operator: metav1.LabelSelectorOpIn, Values: names}},
	}
}

func withWatchNamespace(config *v1.ExtensionConfig, namespaces string) (*v1.ExtensionConfig, error) {
	return withSetting(config, "watchNamespace", func(json.RawMessage) (json.RawMessage, error) {
		if namespaces == "" {
			return nil, nil
		}
		return json.Marshal(namespaces)
	})
}

// withSetting edits one key, which goes if it is left empty. The rest of the config stays as its author wrote it.
func withSetting(
	config *v1.ExtensionConfig, key string, edit func(old json.RawMessage) (json.RawMessage, error),
) (*v1.ExtensionConfig, error) {
	inline := map[string]json.RawMessage{}
	if config != nil && config.Inline != nil {
		if err := json.Unmarshal(config.Inline.Raw, &inline); err != nil {
			return nil, err
		}
	}
	value, err := edit(inline[key])
	if err != nil {
		return nil, err
	}
	if delete(inline, key); len(value) > 0 {
		inline[key] = value
	}
	if len(inline) == 0 {
		return nil, nil //nolint:nilnil // The API takes no empty config.
	}
	raw, err := json.Marshal(inline)
	if err == nil {
		_, err = render.ParseConfig(raw)
		err = cmp.Or(err, render.CheckQuotes(raw))
	}
	return &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: raw}}, err
}

// readInlineConfig returns nil for an empty file, since the API takes no empty config.
func readInlineConfig(cmd *cobra.Command, file string) (*v1.ExtensionConfig, error) {
	config, err := readConfigFile(file, cmd.InOrStdin())
	if invalid, ok := errors.AsType[*render.ConfigError](err); ok {
		return nil, errors.New(invalid.In(file))
	}
	inline := config.Canonical()
	if err != nil || inline == nil {
		return nil, err
	}
	return &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: inline}}, nil
}
