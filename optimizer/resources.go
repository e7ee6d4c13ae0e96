package optimizer

import (
	"fmt"
	"math"
)

const (
	mebibyte  = 1 << 20
	gibibyte  = 1 << 30
	millicore = 0.001
)

func (r Resources) plus(other Resources) Resources {
	return Resources{CPU: r.CPU + other.CPU, Memory: r.Memory + other.Memory}
}

func (r Resources) most(other Resources) Resources {
	return Resources{CPU: max(r.CPU, other.CPU), Memory: max(r.Memory, other.Memory)}
}

func (r Resources) least(other Resources) Resources {
	return Resources{CPU: min(r.CPU, other.CPU), Memory: min(r.Memory, other.Memory)}
}

func (r Resources) leastSet(other Resources) Resources {
	return Resources{CPU: leastSet(r.CPU, other.CPU), Memory: leastSet(r.Memory, other.Memory)}
}

// leastSet is the smaller of two amounts, where zero means not set.
func leastSet[T float64 | int64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// near ignores what is lost when cores are written as millicores.
func (r Resources) near(other Resources) bool {
	return math.Abs(r.CPU-other.CPU) < millicore/2 && r.Memory == other.Memory
}

func (c Container) near(other Container) bool {
	return c.Request.near(other.Request) && c.Limit.near(other.Limit)
}

func (p Price) of(r Resources) float64 {
	return r.CPU*p.CPUHour + float64(r.Memory)/gibibyte*p.GiBHour
}

// roundCores rounds up to whole millicores.
func roundCores(cores float64) float64 { return math.Ceil(cores*1000-1e-6) / 1000 }

// roundBytes rounds up to whole mebibytes.
func roundBytes(bytes float64) float64 { return math.Ceil(bytes/mebibyte-1e-6) * mebibyte }

func formatCores(cores float64) string { return fmt.Sprintf("%.0fm", cores*1000) }

func formatBytes(bytes float64) string { return fmt.Sprintf("%.0fMi", bytes/mebibyte) }

// ladder holds the CPU requests that are tried: round numbers, mostly 2 to 5 % apart, from 10m to 980 cores.
var ladder = func() []float64 {
	var sizes []float64
	climb := func(from, to, step int) {
		for milli := from; milli < to; milli += step {
			sizes = append(sizes, float64(milli)/1000)
		}
	}
	climb(10, 40, 2)
	climb(40, 100, 5)
	for unit := 5; unit <= 5000; unit *= 10 {
		climb(20*unit, 40*unit, unit)
		climb(40*unit, 80*unit, 2*unit)
		climb(80*unit, 200*unit, 4*unit)
	}
	return sizes
}()
