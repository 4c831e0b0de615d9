package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/utils/lru"
)

const (
	// assumedSize is the length of each list, map and string of an object, for the estimate of a cost.
	assumedSize = 100
	maxCompiled = 256
)

// check is a compiled v1.HealthCheck.
type check struct {
	kind schema.GroupKind
	// field names the expression, and wraps ErrInvalid.
	field      error
	program    cel.Program
	expression string
}

// celEnv has the functions and the cost limit of a CRD's validation rules.
var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0), EnvOptions: []cel.EnvOption{cel.Variable("self", cel.DynType)},
	})
	if err != nil {
		return nil, err
	}
	return set.Env(environment.NewExpressions)
})

// programs spares each pass over an extension from compiling its checks again.
var programs = lru.New(maxCompiled)

func compile(expression string) (cel.Program, error) {
	if known, ok := programs.Get(expression); ok {
		return known.(cel.Program), nil //nolint:forcetypeassert // Nothing else is added.
	}
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, errorAt(first.Location, first.Message)
	}
	tree := checked.NativeRep()
	// The type of a field is known only once there is an object.
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, errorAt(tree.SourceInfo().GetStartLocation(tree.Expr().ID()),
			fmt.Sprintf("it gives a value of the type %s, and must give true or false", result))
	}
	cost, err := env.EstimateCost(checked, &library.CostEstimator{SizeEstimator: assumedSizes{}})
	if err != nil {
		return nil, err
	}
	if cost.Max > celconfig.PerCallLimit {
		return nil, errorAt(innermostLoop(tree), fmt.Sprintf(
			"it costs too much: up to %d on lists of %d items, and the limit is %d; nest fewer loops",
			cost.Max, assumedSize, celconfig.PerCallLimit))
	}
	program, err := env.Program(checked, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
	if err == nil {
		programs.Add(expression, program)
	}
	return program, err
}

func errorAt(place common.Location, message string) error {
	return fmt.Errorf("at %d:%d: %s", max(place.Line(), 1), max(place.Column(), 0)+1, message)
}

// innermostLoop returns where an expression's cost is multiplied last.
func innermostLoop(tree *ast.AST) common.Location {
	deepest := ast.NavigateAST(tree)
	for _, loop := range ast.MatchDescendants(deepest, ast.KindMatcher(ast.ComprehensionKind)) {
		if loop.Depth() > deepest.Depth() {
			deepest = loop
		}
	}
	return tree.SourceInfo().GetStartLocation(deepest.ID())
}

type assumedSizes struct{}

func (assumedSizes) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

func (assumedSizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}

// health returns an error only if the expression is at fault. A field that an object lacks makes that unreadable.
func (c *check) health(ctx context.Context, object *unstructured.Unstructured) (health, error) {
	value, _, err := c.program.ContextEval(ctx, map[string]any{"self": object.Object})
	switch cancelled, _ := errors.AsType[interpreter.EvalCancelledError](err); {
	case ctx.Err() != nil:
		return health{}, ctx.Err()
	case cancelled.Cause == interpreter.CostLimitExceeded:
		return health{}, fmt.Errorf("%w: it costs too much on %s; loop over less", c.field, identityOf(object))
	case err != nil:
		return health{unreadable, "its check cannot be evaluated: " + err.Error()}, nil
	}
	switch result := value.Value(); {
	case result == true:
		return health{state: healthy}, nil
	case result == false:
		return health{unhealthy, ownWords(object)}, nil
	case value.Type() == cel.NullType:
		return health{unreadable, "its check gives null"}, nil
	}
	return health{}, fmt.Errorf("%w: it gives a value of the type %s on %s, and must give true or false",
		c.field, value.Type().TypeName(), identityOf(object))
}
