package concurrently

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMapKeepsTheOrderAndTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, inputs := time.Now(), []time.Duration{3 * time.Second, time.Second, time.Second, 2 * time.Second}
		results := Map(2, inputs, func(input time.Duration) time.Duration {
			time.Sleep(input)
			return input
		})
		if took := time.Since(start); !slices.Equal(results, inputs) || took != 4*time.Second {
			t.Errorf("got %v after %v", results, took)
		}
	})
}

func TestMapPanicsInItsCaller(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.HasPrefix(cause, "a bad bundle\n") {
			t.Errorf("recovered %s", cause)
		}
	}()
	Map(2, []string{"a bad bundle"}, func(cause string) bool { panic(cause) })
}
