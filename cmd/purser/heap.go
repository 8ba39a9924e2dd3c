package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minHeadroom is how much garbage may gather between two collections, however little is live.
const minHeadroom = 24 << 20

// keepHeapFloor spares a small server under load a collection every few hundred requests. One whose heap has
// outgrown the floor gives as much back, since its watches' stacks count towards Go's headroom too. GOGC turns it off.
func keepHeapFloor() {
	if os.Getenv("GOGC") == "" {
		tuneAfterEachCollection(struct{}{})
	}
}

func tuneAfterEachCollection(struct{}) {
	const runtimeMinimum = 4 << 20 // the runtime scales this too
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heap := max(live[0].Value.Uint64(), runtimeMinimum)
	headroom := max(heap, 2*minHeadroom) - minHeadroom
	debug.SetGCPercent(int(100 * headroom / heap)) //nolint:gosec // from 50 to 600
	runtime.AddCleanup(new([64]byte), tuneAfterEachCollection, struct{}{})
}
