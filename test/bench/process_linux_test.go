package bench

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// cpu returns the processor time that processes have used.
func cpu(b *testing.B, pids ...int) (used time.Duration) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		must(b, err)
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[11:13] {
			ticks, err := strconv.Atoi(field)
			must(b, err)
			used += time.Duration(ticks) * tick
		}
	}
	return used
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+)`)

func peakMiBIfRunning(pid int) (mib float64, running bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // a process that has ended has no mark
	mark := highWaterMark.FindSubmatch(status)
	if mark == nil {
		return 0, false
	}
	kib, err := strconv.ParseFloat(string(mark[1]), 64)
	return kib / 1024, err == nil
}

func peakMiB(b *testing.B, pid int) float64 {
	mib, running := peakMiBIfRunning(pid)
	if !running {
		b.Fatalf("process %d has ended", pid)
	}
	return mib
}
