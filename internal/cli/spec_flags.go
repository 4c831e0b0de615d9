package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	deadlineMinutes     int32
	// config reads configFile once, since that may be standard input.
	config func() (*v1.ExtensionConfig, error)
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	f, flags := &specFlags{}, cmd.Flags()
	f.config = sync.OnceValues(func() (*v1.ExtensionConfig, error) { return readInlineConfig(cmd, f.configFile) })
	flags.StringVar(&f.version, "version", "", "version or range of a package, such as 1.2.3 or 1.x; empty is the newest")
	flags.StringSliceVar(&f.channels, "channel", nil,
		`channels of a package to choose from; "" is all. Without this or --version, install takes the default channel`)
	flags.StringSliceVar(&f.catalogs, "catalog", nil, `ClusterCatalogs to choose from, by name; "" is all`)
	flags.StringVar(&f.configFile, "config", "", "a `FILE` with the content of spec.config.inline, or - for standard input")
	flags.StringVar(&f.watchNamespace, "watch-namespace", "",
		"the `NAMESPACES` that the operator manages, as a or a,b; empty is the bundle's default")
	flags.Int32Var(&f.deadlineMinutes, "progress-deadline", 0, "minutes after which a rollout counts as failed")
	addChoice(cmd, &f.constraint, "upgrade-constraint", "", "whether the catalog's upgrade graph binds",
		v1.UpgradeConstraintPolicyCatalogProvided, v1.UpgradeConstraintPolicySelfCertified)
	addChoice(cmd, &f.approval, "approval", "", "whether a new bundle waits for approval", v1.ApprovalAutomatic,
		v1.ApprovalManual, v1.ApprovalIfRisky)
	addChoice(cmd, &f.onFailure, "on-failure", "", "what happens when the deadline passes", v1.FailurePolicyWait,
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
			catalog.Version = f.version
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
	} else if given("version") || given("channel") || given("catalog") || given("upgrade-constraint") {
		return errors.New("--version, --channel, --catalog and --upgrade-constraint are for a package; an image is its own version")
	}
	spec.Rollout.Approval = cmp.Or(f.approval, spec.Rollout.Approval)
	spec.Rollout.OnFailure = cmp.Or(f.onFailure, spec.Rollout.OnFailure)
	spec.Install.CollisionProtection = cmp.Or(f.collisions, spec.Install.CollisionProtection)
	safety := &spec.Install.Preflight.CRDUpgradeSafety
	safety.Enforcement = cmp.Or(f.crdSafety, safety.Enforcement)
	if given("progress-deadline") {
		spec.ProgressDeadlineMinutes = f.deadlineMinutes
	}
	var err error
	if f.configFile != "" {
		spec.Config, err = f.config()
	}
	if err == nil && given("watch-namespace") {
		spec.Config, err = withWatchNamespace(spec.Config, f.watchNamespace)
	}
	return err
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

// withWatchNamespace leaves the rest of a config as its author wrote it.
func withWatchNamespace(config *v1.ExtensionConfig, namespaces string) (*v1.ExtensionConfig, error) {
	inline := map[string]json.RawMessage{}
	if config != nil && config.Inline != nil {
		if err := json.Unmarshal(config.Inline.Raw, &inline); err != nil {
			return nil, err
		}
	}
	if delete(inline, "watchNamespace"); namespaces != "" {
		inline["watchNamespace"], _ = json.Marshal(namespaces) // A string always encodes.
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
