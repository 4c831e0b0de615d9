package controller

import (
	"context"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestHeapGoal(t *testing.T) {
	for live, want := range map[int64]int64{0: 52, 10: 52, 40: 60, 1000: 1400} {
		if got := heapGoal(live<<20) >> 20; got != want {
			t.Errorf("heapGoal(%d MiB) = %d MiB, want %d", live, got, want)
		}
	}
}

func TestMemoryLimitFollowsTheLiveHeap(t *testing.T) {
	await := func(what string, holds func(limit int64) bool) {
		t.Helper()
		if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			runtime.GC()
			return holds(debug.SetMemoryLimit(-1)), nil
		}) != nil {
			t.Fatalf("the limit did not %s: it is %d MiB", what, debug.SetMemoryLimit(-1)>>20)
		}
	}
	const size, ceiling = 200 << 20, 250 << 20
	setTarget(ceiling)
	held := make([]byte, size)
	await("rise to its ceiling", func(limit int64) bool { return limit == ceiling })
	runtime.KeepAlive(held)
	await("fall again", func(limit int64) bool { return limit < size/2 })
}
