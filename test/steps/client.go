package steps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
	"github.com/revisor-k8s/revisor/test/operator/webhook"
)

// The client is a user of the package "widgets". It needs webhooks that answer: the real operator's, or a stand-in's.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		c := &widgetClient{w: w}
		sc.Step(`^a client keeps writing Widgets$`, func() error { return c.start(c.throughWebhooks) })
		sc.Step(`^a client keeps writing Widgets in v1$`, func() error { return c.start(c.inV1) })
		sc.Step(`^no call has failed$`, c.noneFailed)
		sc.Step(`^Widgets are validated and converted$`, func() error { return w.eventually(c.throughWebhooks) })
	})
}

type widgetClient struct {
	w      *world
	rounds atomic.Int64

	mu       sync.Mutex
	failures []error
}

func (c *widgetClient) start(round func() error) error {
	// A rollout can end a moment before kube-proxy has rules for a new Service.
	if err := c.w.eventually(round); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.w.ctx)
	pause := 100 * time.Millisecond
	if c.w.site.node != nil {
		pause = 500 * time.Millisecond // A round is several TLS handshakes on an emulated CPU.
	}
	var writer wait.Group
	writer.Start(func() {
		wait.JitterUntilWithContext(ctx, func(context.Context) {
			if err := round(); err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.failures = append(c.failures, fmt.Errorf("%s: %w", time.Now().Format("15:04:05.000"), err))
			}
			c.rounds.Add(1)
		}, pause, 1, true)
	})
	c.w.cleanUp(func() error {
		cancel()
		writer.Wait()
		return nil
	})
	return nil
}

// noneFailed first lets the client make some more rounds, which meet the cluster as it is now.
func (c *widgetClient) noneFailed() error {
	enough := c.rounds.Load() + 6
	err := c.w.eventually(func() error {
		if c.rounds.Load() < enough {
			return errors.New("the client is not writing")
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if count := len(c.failures); count > 0 {
		return fmt.Errorf("%d of %d rounds failed. The first: %w\nThe last: %w", count, c.rounds.Load(), c.failures[0], c.failures[count-1])
	}
	godog.Logf(c.w.ctx, "No call failed in %d rounds.", c.rounds.Load())
	return err
}

func newWidget(version string, size int64, color string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": fixture.Group + "/" + version, "kind": "Widget",
		"metadata": map[string]any{"generateName": "written-", "namespace": operatorNamespace},
		"spec":     map[string]any{"size": size, "color": color},
	}}
}

// throughWebhooks also fails if a webhook is passed over.
func (c *widgetClient) throughWebhooks() error {
	err := c.w.client.Create(c.w.ctx, newWidget("v1", -1, "red"), client.DryRunAll)
	if err == nil {
		return errors.New("an invalid Widget was admitted")
	}
	if !strings.Contains(err.Error(), webhook.Refusal) {
		return err
	}
	return c.writeAndRead(newWidget("v2", 1, "RED"))
}

func (c *widgetClient) inV1() error { return c.writeAndRead(newWidget("v1", 1, "red")) }

func (c *widgetClient) writeAndRead(widget *unstructured.Unstructured) error {
	if err := c.w.client.Create(c.w.ctx, widget); err != nil {
		return err
	}
	read := newWidget("v1", 0, "")
	if err := c.w.client.Get(c.w.ctx, client.ObjectKeyFromObject(widget), read); err != nil {
		return err
	}
	if color, _, _ := unstructured.NestedString(read.Object, "spec", "color"); color != "red" {
		return fmt.Errorf("the Widget was not converted: in v1, its color is %q", color)
	}
	return c.w.client.Delete(c.w.ctx, read)
}
