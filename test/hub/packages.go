package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
)

// A pkg is a package's newest bundles, as one or two folders, the older first.
type pkg struct {
	name    string
	folders []string
}

// findPackages returns the packages that the options pick, in the order of the seed. An archive is unpacked into scratch.
func findPackages(ctx context.Context, o options, scratch string) ([]pkg, error) {
	wanted, err := regexp.Compile(o.packages)
	if err != nil {
		return nil, fmt.Errorf("PACKAGES: %w", err)
	}
	root, err := unpack(ctx, o.hub, filepath.Join(scratch, "hub"))
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	var packages []pkg
	for _, entry := range entries {
		if folders := newestBundles(filepath.Join(root, entry.Name())); len(folders) > 0 && wanted.MatchString(entry.Name()) {
			packages = append(packages, pkg{name: entry.Name(), folders: folders})
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("%s has no bundle or chart in <package>/<version>/ whose package matches %q", o.hub, o.packages)
	}
	rand.New(rand.NewPCG(o.seed, 0)).Shuffle(len(packages), func(i, j int) { packages[i], packages[j] = packages[j], packages[i] })
	return packages[:min(len(packages), cmp.Or(o.sample, len(packages)))], nil
}

func unpack(ctx context.Context, hub, into string) (string, error) {
	if info, err := os.Stat(hub); err != nil || info.IsDir() {
		return hub, err
	}
	if err := os.Mkdir(into, 0o750); err != nil {
		return "", err
	}
	if output, err := exec.CommandContext(ctx, "tar", "-xf", hub, "-C", into).CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpacking %s: %w: %s", hub, err, output)
	}
	return into, nil
}

func newestBundles(dir string) []string {
	entries, _ := os.ReadDir(dir) // A file is no package.
	var folders []string
	for _, entry := range entries {
		folder := filepath.Join(dir, entry.Name())
		if _, err := os.Stat(filepath.Join(folder, "manifests")); err == nil || chart.IsFolder(folder) {
			folders = append(folders, folder)
		}
	}
	version := func(folder string) semver.Version {
		parsed, _ := semver.ParseTolerant(filepath.Base(folder)) // Any other name counts as the oldest.
		return parsed
	}
	slices.SortStableFunc(folders, func(a, b string) int { return version(a).Compare(version(b)) })
	return folders[max(0, len(folders)-2):]
}

var notInALabel = regexp.MustCompile(`[^a-z0-9]+`)

// extension is the name of the package's extension, and of its namespace.
func (p pkg) extension() string {
	name := notInALabel.ReplaceAllString(strings.ToLower(p.name), "-")
	return strings.Trim(name[:min(len(name), 63)], "-")
}

// A release is one bundle of a package.
type release struct {
	version string
	files   bundle.Files
	// parsed is nil if the bundle is invalid. The controller is to say why.
	parsed *bundle.Bundle
}

func readRelease(folder string) (release, error) {
	files, err := bundle.ReadDir(folder)
	if err != nil {
		return release{}, err
	}
	parsed, _ := bundle.Parse(files)
	return release{version: filepath.Base(folder), files: files, parsed: parsed}, nil
}

func (r release) crds() []string {
	if r.parsed == nil {
		return nil
	}
	var names []string
	for _, object := range r.parsed.Objects {
		if object.Kind == bundle.KindCRD {
			names = append(names, object.Name)
		}
	}
	return names
}

// guardsOthers reports whether a webhook that fails closed sees every object of a built-in kind.
// No operator runs here to answer it, so it would stop the other packages.
func (r release) guardsOthers() bool {
	return r.parsed != nil && slices.ContainsFunc(r.parsed.CSV.Spec.Webhooks, func(webhook v1alpha1.WebhookDescription) bool {
		return webhook.ObjectSelector.Size() == 0 && ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail &&
			slices.ContainsFunc(webhook.Rules, func(rule admissionv1.RuleWithOperations) bool {
				return slices.ContainsFunc(rule.APIGroups, scheme.Scheme.IsGroupRegistered)
			})
	})
}

var retiredCRD = regexp.MustCompile(`(?m)^(apiVersion|\s{0,4}"apiVersion"): *["']?apiextensions\.k8s\.io/v1beta1`)

// hasRetiredCRDs reports whether the bundle has a CRD in a form that Kubernetes stopped serving in 1.22.
func (r release) hasRetiredCRDs() bool {
	if r.parsed != nil {
		return false
	}
	for _, content := range r.files {
		if retiredCRD.Match(content) {
			return true
		}
	}
	return false
}
