package capacity

import (
	"math"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

func TestOneSlowSampleSetsNoCeiling(t *testing.T) {
	var cores Cores
	cores.Observe(0.9, 0.95, 1.5, StrainHigh, online.Minute)
	if cores.Ceiling != 0 {
		t.Fatalf("ceiling is %v after one sample", cores.Ceiling)
	}
	cores.Observe(0.9, 0.95, 1.5, StrainHigh, online.Minute)
	if cores.Ceiling != 1 {
		t.Fatalf("ceiling is %v after two samples, want 1", cores.Ceiling)
	}
}

func TestScatteredMissesWithACoreUnusedSetACeilingThatSoonLapses(t *testing.T) {
	var cores Cores
	for range 5 {
		cores.Observe(0.6, 0.6, 1.5, StrainNone, online.Hour)
		cores.Observe(0.7, 0.7, 1.5, StrainUsual, online.Minute)
	}
	if cores.Ceiling != 1 {
		t.Fatalf("ceiling is %v, want 1", cores.Ceiling)
	}
	for range 13 {
		cores.Observe(0.6, 0.6, 1, StrainNone, online.Hour)
	}
	if cores.Ceiling != 0 {
		t.Fatalf("ceiling is still %v after 13 hours", cores.Ceiling)
	}
}

func TestIdleDaysLeaveTheCostOfARequestAlone(t *testing.T) {
	const overhead, perRequest = 0.05, 0.01
	var cost CPUCost
	for minute := range 120 {
		load := float64(20 + minute/2)
		cost.Observe(load, overhead+perRequest*load, online.Minute, false)
	}
	for minute := range 5 * 24 * 60 {
		cost.Observe(0, overhead*(1+0.05*math.Sin(float64(minute))), online.Minute, false)
	}
	if math.Abs(cost.PerLoad/perRequest-1) > 0.15 {
		t.Fatalf("a request costs %v, want about %v", cost.PerLoad, perRequest)
	}
}
