package controller

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between two collections the heap may grow to freeHeap, or by the larger headroom. Go's default, to let it double,
// collects a small heap needlessly often and gives a large one too much. A fixed limit would thrash once the heap passed it.
const (
	freeHeap        = 52 << 20
	headroomBytes   = 20 << 20
	headroomPercent = 40
)

func heapGoal(live int64) int64 {
	return max(freeHeap, live+max(headroomBytes, live*headroomPercent/100))
}

// paceCollector sets the garbage collector's target after each collection, unless the user has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		setTarget(debug.SetMemoryLimit(-1))
	}
}

// setTarget sets a percentage. The next comes late, so a memory limit, at most ceiling, keeps this one from
// multiplying a heap that has jumped. The limit alone would be too lax, by the gaps between live objects.
func setTarget(ceiling int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	const smallestHeap = 4 << 20 // The runtime counts no heap as smaller.
	total, released, free, objects, live := bytes(0), bytes(1), bytes(2), bytes(3), max(bytes(4), smallestHeap)
	besideHeap, goal := total-released-free-objects, heapGoal(live)
	debug.SetGCPercent(int(100 * (goal - live) / live))
	debug.SetMemoryLimit(min(ceiling, besideHeap+goal))
	// The next collection finds this unreachable. It holds a pointer, or it might share its block with something that lives on.
	runtime.AddCleanup(new(*byte), setTarget, ceiling)
}
