package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

const (
	screenWidth = 80
	barWidth    = 20
	coresPerBar = 12.0
	// quietRows is how often a row appears while nothing changes.
	quietRows = 3 * time.Minute
)

type style string

const (
	plain style = "0"
	bold  style = "1"
	faint style = "2"
	red   style = "31"
	cyan  style = "36"
)

// moment is one row of the screen.
type moment struct {
	elapsed          time.Duration
	requestRate, p95 float64
	// replicas and podCores are what the Deployment asks for; the other cores are summed over ready pods.
	replicas              int32
	podCores              float64
	usedCores, readyCores float64
	costPerHour           float64
	reason                v1alpha1.Reason
	explanation           string
}

// screen prints a table that grows downwards, so that it reads as well in a log as on a terminal.
type screen struct {
	out    io.Writer
	colour bool
	// target is the latency objective, in seconds.
	target float64
	shown  moment
}

func (s *screen) paint(style style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// say prints a paragraph, wrapped to the screen.
func (s *screen) say(style style, indent int, text string) {
	var line string
	for word := range strings.FieldsSeq(text) {
		if line != "" && indent+len([]rune(line+word)) >= screenWidth {
			fmt.Fprintf(s.out, "%*s%s\n", indent, "", s.paint(style, line))
			line = ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	fmt.Fprintf(s.out, "%*s%s\n", indent, "", s.paint(style, line))
}

// caption opens a scene, and repeats the headings, which by now have scrolled away.
func (s *screen) caption(text string) {
	fmt.Fprintln(s.out)
	s.say(bold, 0, text)
	fmt.Fprintln(s.out, s.paint(faint, fmt.Sprintf("%5s %5s  %-*s  %-10s %6s %6s  %s",
		"min", "req/s", barWidth, "CPU █ used ░ spare", " pods", "p95", "$/hour", "reason")))
}

// show prints a row when something has changed, and Trimtab's own explanation when its reason has.
func (s *screen) show(m moment) {
	reshaped := m.replicas != s.shown.replicas || m.podCores != s.shown.podCores
	crossed := (m.p95 > s.target) != (s.shown.p95 > s.target)
	if !reshaped && !crossed && m.reason == s.shown.reason && m.elapsed-s.shown.elapsed < quietRows {
		return
	}
	pods := fmt.Sprintf("%2d × %-5s", m.replicas, fmt.Sprintf("%.0fm", m.podCores*1000))
	if reshaped {
		pods = s.paint(cyan, pods)
	}
	latency := fmt.Sprintf("%4.0fms", m.p95*1000)
	if m.p95 > s.target {
		latency = s.paint(red, latency)
	}
	fmt.Fprintf(s.out, "%2d:%02d %5.0f  %s  %s %s %6.3f  %s\n", int(m.elapsed.Minutes()), int(m.elapsed.Seconds())%60,
		m.requestRate, bar(m.usedCores, m.readyCores), pods, latency, m.costPerHour, m.reason)
	if m.reason != s.shown.reason && m.explanation != "" {
		s.say(faint, len("00:00   000  "), m.explanation)
	}
	s.shown = m
}

func bar(used, ready float64) string {
	cells := func(cores float64) int { return min(barWidth, int(math.Round(cores/coresPerBar*barWidth))) }
	full := cells(used)
	spare := max(0, cells(ready)-full)
	return strings.Repeat("█", full) + strings.Repeat("░", spare) + strings.Repeat(" ", barWidth-full-spare)
}
