package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minHeadroom is how much garbage may gather between two collections, however little is live.
const minHeadroom = 24 << 20

// keepHeapFloor spares a small server under load a collection every few hundred requests. GOGC turns it off.
func keepHeapFloor() {
	if os.Getenv("GOGC") == "" {
		tuneAfterEachCollection(struct{}{})
	}
}

func tuneAfterEachCollection(struct{}) {
	const runtimeMinimum = 4 << 20 // the runtime scales this too
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100, 100*minHeadroom/max(live[0].Value.Uint64(), runtimeMinimum)))) //nolint:gosec // at most 600
	runtime.AddCleanup(new([64]byte), tuneAfterEachCollection, struct{}{})
}
