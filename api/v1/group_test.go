package v1

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestNeitherGroupSelectsTheOthersObjects(t *testing.T) {
	t.Cleanup(func() { UseGroup(OLMGroup) })
	olm := labels.Set(OwnerLabels("widgets"))
	if want := "olm.operatorframework.io/owner-kind=ClusterExtension,olm.operatorframework.io/owner-name=widgets"; olm.String() != want {
		t.Errorf("the default labels are %s, not OLMv1's %s", olm, want)
	}
	UseGroup(RevisorGroup)
	own := labels.Set(OwnerLabels("widgets"))
	selector, err := own.AsValidatedSelector()
	if err != nil {
		t.Fatal(err)
	}
	if selector.Matches(olm) || olm.AsSelector().Matches(own) {
		t.Errorf("%s and %s select each other", olm, own)
	}
}

// A package's variables are set before a flag can be read, so one that is made from the group has the default for good.
func TestNoPackageVariableCopiesTheGroup(t *testing.T) {
	files := token.NewFileSet()
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(file.Imports, func(spec *ast.ImportSpec) bool { return strings.HasSuffix(spec.Path.Value, `/revisor/api/v1"`) })
		if at < 0 {
			return nil
		}
		imported := "v1"
		if alias := file.Imports[at].Name; alias != nil {
			imported = alias.Name
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl, *ast.FuncLit:
				return false
			case *ast.SelectorExpr:
				from, ok := node.X.(*ast.Ident)
				if ok && from.Name == imported && slices.Contains([]string{"GroupVersion", "OwnerKind", "OwnerLabels", "BesideOLMv1"}, node.Sel.Name) {
					t.Errorf("%s: %s is read before --api-group is; read it in a function", files.Position(node.Pos()), node.Sel.Name)
				}
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
