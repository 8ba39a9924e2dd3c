package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// How much the heap may grow between two garbage collections.
const (
	// minHeadroom stops a small, busy server from collecting every few hundred requests.
	minHeadroom = 24 << 20
	// A heap doubles, as is Go's default, up to doublesUpTo. A fleet's then grows by two thirds.
	doublesUpTo = 96 << 20
)

// paceCollections sets the headroom after each collection. GOGC overrides it.
func paceCollections() {
	if os.Getenv("GOGC") == "" {
		tuneAfterEachCollection(struct{}{})
	}
}

func tuneAfterEachCollection(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new([64]byte), tuneAfterEachCollection, struct{}{})
}

func gcPercent(live uint64) int {
	const runtimeMinimum = 4 << 20 // the runtime's minimum heap, which GOGC also scales
	live = max(live, runtimeMinimum)
	headroom := max(minHeadroom, min(live, doublesUpTo), live*2/3)
	return int(100 * headroom / live) //nolint:gosec // at most 600
}
