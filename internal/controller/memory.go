package controller

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between two collections the heap may grow to freeHeap, or by the larger headroom. Go's default, to let it double,
// collects a small heap needlessly often and gives a large one too much. A memory limit would thrash once the heap passed it.
const (
	freeHeap        = 56 << 20
	headroomBytes   = 20 << 20
	headroomPercent = 40
)

// paceCollector sets the garbage collector's target after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The next collection finds this unreachable. It holds a pointer, or it might share its block with something that lives on.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func gcPercent(live uint64) int {
	const smallestHeap = 4 << 20 // The runtime counts no heap as smaller.
	size := max(int64(live), smallestHeap)
	return max(headroomPercent, int(100*max(headroomBytes, freeHeap-size)/size))
}
