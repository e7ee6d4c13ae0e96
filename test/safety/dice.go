package main

import (
	"math"
	"math/rand/v2"
	"time"
)

// Each part of an application has its own stream, so that a change to one leaves the others as they were.
const (
	streamService uint64 = iota + 101
	streamManifest
	streamMemory
	streamStartup
	streamCluster
	streamLoad
	streamEvents
	streamSignals
)

type dice struct{ *rand.Rand }

func diceFor(seed, stream uint64) dice {
	// Seeds come in a row, and PCG's first numbers for close seeds are not independent enough.
	return dice{rand.New(rand.NewPCG(seed*0x9e3779b97f4a7c15, stream*0xbf58476d1ce4e5b9))}
}

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

// scale makes each doubling in the range equally likely.
func (d dice) scale(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

// span is scale for a duration.
func (d dice) span(low, high time.Duration) time.Duration {
	return time.Duration(d.scale(float64(low), float64(high))).Round(low / 10)
}

// moment is a whole minute between two hours of the run.
func (d dice) moment(fromHour, toHour float64) time.Duration {
	return time.Duration(d.between(fromHour, toHour)*60) * time.Minute
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
