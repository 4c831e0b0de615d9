package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
)

func newPlanCommand() *cobra.Command {
	var file string
	var show changeFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying a ClusterExtension would change, and write nothing",
		Long: `Plan renders each ClusterExtension in FILE, compares it with what runs, and runs the CRD and permission checks.
A new bundle is pulled from here, with your registry credentials. It exits 0 for no change, 1 for a change and 2 for an error.`,
		Example: "  revisor plan -f argocd.yaml\n  kubectl kustomize operators/ | revisor plan -f - --summary",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "a `FILE` of manifests, or - for standard input; other kinds are ignored")
	registry, flags := addRegistryFlags(cmd), addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		extensions, err := readExtensions(file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		changes, err := planAll(cmd.Context(), planner{c, registry.client()}, extensions)
		if err != nil {
			return err
		}
		if show.format.structured() {
			if err := show.format.print(cmd.OutOrStdout(), listOf(changes)); err != nil {
				return err
			}
		} else {
			screen := terminal.NewScreen(cmd.OutOrStdout())
			for i, result := range changes {
				if i > 0 {
					screen.Printf(terminal.Plain, "")
				}
				result.print(screen, show.detail())
			}
		}
		if slices.ContainsFunc(changes, func(result change) bool { return result.Changed }) {
			return &exitError{code: exitChanged}
		}
		return nil
	}
	show.showsChange(cmd)
	return cmd
}

func planAll(ctx context.Context, p planner, extensions []*v1.ClusterExtension) ([]change, error) {
	changes := make([]change, len(extensions))
	for i, extension := range extensions {
		var err error
		if changes[i], err = p.plan(ctx, extension); err != nil {
			return nil, fmt.Errorf("%s: %w", extension.Name, err)
		}
	}
	return changes, nil
}

func readExtensions(file string, stdin io.Reader) ([]*v1.ClusterExtension, error) {
	var data []byte
	var err error
	switch file {
	case "":
		return nil, errors.New("give the manifest with -f FILE, or -f - for standard input")
	case "-":
		file = "standard input"
		data, err = io.ReadAll(stdin)
	default:
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}
	var extensions []*v1.ClusterExtension
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			extensions, err = appendExtensions(extensions, document)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	if len(extensions) == 0 {
		return nil, fmt.Errorf("%s holds no %s of %s", file, v1.ClusterExtensionKind, v1.GroupVersion)
	}
	return extensions, nil
}

func appendExtensions(extensions []*v1.ClusterExtension, document []byte) ([]*v1.ClusterExtension, error) {
	var outline itemList[json.RawMessage]
	converted, err := yaml.YAMLToJSON(document)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(converted, &outline) != nil {
		return nil, errors.New("a document is not a Kubernetes manifest")
	}
	for _, item := range outline.Items {
		if extensions, err = appendExtensions(extensions, item); err != nil {
			return nil, err
		}
	}
	if outline.TypeMeta != (metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterExtensionKind}) {
		return extensions, nil
	}
	extension := &v1.ClusterExtension{}
	if err := yaml.UnmarshalStrict(document, extension); err != nil {
		for errors.Unwrap(err) != nil { // the outer errors only list the decoder's stages
			err = errors.Unwrap(err)
		}
		return nil, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	source := extension.Spec.Source
	switch {
	case extension.Name == "" || extension.Spec.Namespace == "":
		return nil, errors.New("a ClusterExtension needs metadata.name and spec.namespace")
	case source.SourceType == v1.SourceTypeImage && source.Image != nil && source.Catalog == nil,
		source.SourceType == v1.SourceTypeCatalog && source.Catalog != nil && source.Image == nil:
		return append(extensions, extension), nil
	}
	return nil, fmt.Errorf("%s: spec.source needs sourceType: Image with image, or sourceType: Catalog with catalog", extension.Name)
}
