package main

import "testing"

func TestGCPercent(t *testing.T) {
	for mib, want := range map[uint64]int{0: 600, 12: 200, 24: 100, 96: 100, 120: 80, 144: 66, 1000: 66} {
		if got := gcPercent(mib << 20); got != want {
			t.Errorf("at %d MiB it is %d, want %d", mib, got, want)
		}
	}
}
