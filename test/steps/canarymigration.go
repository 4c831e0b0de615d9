package steps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/test/olmv0"
)

// errStaysWithOLMv0 ends an extension whose migration is blocked.
var errStaysWithOLMv0 = errors.New("the operator stays with OLMv0")

// prepareOLMv0 gives the cluster OLMv0's kinds, and a catalog with the first version of each extension's package.
func (s *canarySoak) prepareOLMv0(first, last int) error {
	var bundles []map[string]string
	for number := first; number <= last; number++ {
		if beginningOf(number) == actMigrate {
			bundles = append(bundles, map[string]string{"bundle": canaryName(number) + ":" + firstVersion})
		}
	}
	o := &underOLMv0{world: s.world}
	if err := cmp.Or(s.pushCatalogOf("community", "", bundles), o.start()); err != nil {
		return err
	}
	o.olm.Stop()
	return nil
}

// withOLMv0 runs the stand-in for one extension at a time, and no longer than needed: it reads the whole cluster again
// whenever any extension changes.
func (x *canaryExtension) withOLMv0(steps func(*underOLMv0) error) error {
	x.soak.olmv0.Lock()
	defer x.soak.olmv0.Unlock()
	olm, err := olmv0.Start(x.ctx, x.site.config, registry.NewClient(registry.Options{}))
	if err != nil {
		return err
	}
	defer olm.Stop()
	o := &underOLMv0{world: x.world, olm: olm}
	if err = steps(o); err != nil {
		if failure := x.unsubscribe(); failure != nil {
			return fmt.Errorf("%s, and then: %w", err.Error(), failure)
		}
	}
	return err
}

// unsubscribe keeps an operator that OLMv0 still has from holding up the next one.
func (x *canaryExtension) unsubscribe() error {
	csv := x.name + ".v" + firstVersion
	for _, record := range [][2]string{{"Subscription", x.name}, {"ClusterServiceVersion", csv}} {
		kind, name := record[0], x.name+"/"+record[1]
		object, err := x.object(kind, name)
		if err == nil {
			err = cmp.Or(x.client.Delete(x.ctx, object), x.objectsAreGone(kind, `"`+name+`"`))
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// migrateIn has OLMv0 install the first version, and moves that to Revisor, back, and to Revisor again.
func (x *canaryExtension) migrateIn() error {
	x.nextConfig()
	config := fmt.Sprintf("config: {env: [{name: API_TOKEN, value: %s}, "+
		"{name: HTTP_PROXY, value: 'http://team:%s@proxy.example.com'}]}",
		x.newSecret("a Subscription's variable"), x.newSecret("a Subscription's proxy"))
	err := x.withOLMv0(func(o *underOLMv0) error {
		if err := o.subscribe(x.name+":"+firstVersion, x.name, x.name, config); err != nil {
			return err
		}
		x.running = new(x.last)
		if x.number%3 == 0 {
			if err := x.editDefault(x.last); err != nil {
				return err
			}
		}
		return inTurn(x.migrate, func() error { return x.undoAndRedo(o) })
	})
	// A migration may keep an edited default as a patch, which the next action's config replaces.
	x.canaries = slices.DeleteFunc(x.canaries, func(c canary) bool { return c.place == editedDefault })
	return err
}

func (x *canaryExtension) migrateLine() string {
	return "migrate EXT -n EXT --timeout " + x.suite.patience.String()
}

func (x *canaryExtension) migrate() error {
	err := x.act(actMigrate, "migrate from OLMv0", func() (bool, error) {
		ready, err := x.command(x.migrateLine()+pick(x.random, []string{" --dry-run --full", " --dry-run -o yaml"}), 0)
		if err != nil {
			return false, err
		}
		if x.migrated, err = x.command(x.migrateLine(), 0); x.migrated || err != nil {
			x.exists = true
			return true, cmp.Or(err, x.eventually(func() error {
				_, _, err := x.settled()
				return err
			}))
		}
		// A refusal is one that the dry run foretold, and that made no extension.
		if _, err := x.extension(x.name); ready || !apierrors.IsNotFound(err) {
			return false, x.result.exitedWith(0)
		}
		x.tellBlocked(x.result.output)
		return false, nil
	})
	if err == nil && !x.migrated {
		return errStaysWithOLMv0
	}
	return err
}

func (x *canaryExtension) undoAndRedo(o *underOLMv0) error {
	if err := x.act(actUndo, "go back to OLMv0", func() (bool, error) {
		undone, err := x.command(x.migrateLine()+" --undo", 0)
		if err != nil {
			return false, err
		}
		if undone {
			x.exists, x.migrated = false, false
			return true, o.awaitRest()
		}
		refusal := x.result
		if possible, err := x.command(x.migrateLine()+" --undo --dry-run", 0); possible || err != nil {
			return false, cmp.Or(err, refusal.exitedWith(0))
		}
		x.tellBlocked(refusal.output)
		return false, nil
	}); err != nil || x.migrated {
		return err
	}
	return x.migrate()
}
