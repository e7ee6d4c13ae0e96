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

// ladder holds the CPU requests that are tried: round numbers, 4 to 10 % apart, from 10m to 950 cores.
var ladder = func() []float64 {
	steps := []float64{
		10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22, 24, 25, 26, 28, 30, 32, 34, 36, 38,
		40, 42, 45, 48, 50, 53, 56, 60, 63, 66, 70, 75, 80, 85, 90, 95,
	}
	var sizes []float64
	for decade := 1.0; decade <= 10000; decade *= 10 {
		for _, step := range steps {
			sizes = append(sizes, step*decade/1000)
		}
	}
	return sizes
}()
