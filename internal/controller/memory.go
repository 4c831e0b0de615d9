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

// paceCollector moves the runtime's memory limit after each collection, unless the user has set GOGC. It stays under GOMEMLIMIT.
// A percentage would not do: it is set late, and meanwhile multiplies a heap that has just jumped.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const neverFirst = 1000 // Turning the percentage off would also end the collections of an idle process.
	debug.SetGCPercent(neverFirst)
	moveMemoryLimit(debug.SetMemoryLimit(-1))
}

func moveMemoryLimit(ceiling int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	total, released, free, objects, live := bytes(0), bytes(1), bytes(2), bytes(3), bytes(4)
	besideHeap := total - released - free - objects
	debug.SetMemoryLimit(min(ceiling, besideHeap+heapGoal(live)))
	// The next collection finds this unreachable. It holds a pointer, or it might share its block with something that lives on.
	runtime.AddCleanup(new(*byte), moveMemoryLimit, ceiling)
}
