// Package garbage sets how much garbage the process makes between two collections. Go's default is as much as the live
// heap. That pays twice for a large controller's caches, and has a small one collect several times a second in a surge.
package garbage

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// allowance is in bytes. It is kept within these percentages of the live heap.
	allowance                 = 160 << 20
	leastPercent, mostPercent = 35, 200
	period                    = 250 * time.Millisecond
)

// Pace follows the live heap until ctx ends.
func Pace(ctx context.Context) {
	live, set := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		if percent := percentFor(live[0].Value.Uint64()); percent != set {
			debug.SetGCPercent(percent)
			set = percent
		}
	}, period)
}

func percentFor(liveBytes uint64) int {
	return int(min(max(100*allowance/max(liveBytes, 1), leastPercent), mostPercent))
}
