package steps

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/cucumber/godog"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// These steps judge an object as Flux and Helm do, with kstatus, and as Argo CD does, with the shipped check.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the (Cluster\w+) `+quoted+` is (\w+) to kstatus and (\w+) to Argo CD(?:, with `+quotedList+`)?$`, func(kind, name, status, health, parts string) error {
			return w.awaitObject(kind, name, func(object *unstructured.Unstructured) error {
				result, err := kstatus.Compute(object)
				if err != nil {
					return err
				}
				argoHealth, message, err := w.argoHealth(object)
				if err == nil && (result.Status.String() != status || argoHealth != health) {
					err = fmt.Errorf("%s is %s to kstatus (%s), and %s to Argo CD (%s)", name, result.Status, result.Message, argoHealth, message)
				}
				if result.Status != kstatus.CurrentStatus && result.Status != kstatus.TerminatingStatus && err == nil {
					err = containsAll("kstatus's message", result.Message, parts)
				}
				return cmp.Or(err, containsAll("Argo CD's message", message, parts))
			})
		})
	})
}

// argoHealth runs the check in the interpreter that Argo CD uses, and without the libraries that it turns off.
func (w *world) argoHealth(object *unstructured.Unstructured) (health, message string, _ error) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	state.Push(state.NewFunction(lua.OpenBase))
	state.Call(0, 0)
	state.SetGlobal("obj", toLua(state, object.Object))
	if err := state.DoFile(filepath.Join(w.suite.root, "config", "argocd", "health.lua")); err != nil {
		return "", "", finalError{err}
	}
	result := state.Get(-1)
	return state.GetField(result, "status").String(), state.GetField(result, "message").String(), nil
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}
