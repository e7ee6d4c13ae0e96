//go:build e2e

package runtimes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/test/e2e/internal/rig"
)

// outOfMemoryErrorExit is the status with which -XX:+ExitOnOutOfMemoryError ends a JVM. The kernel sees no OOM kill in it.
const outOfMemoryErrorExit = 3

// harm is what a service's pods have been through, beyond what the test did to them.
type harm struct {
	failedProbes []string
	restarts     int
	// oomKills is for all pods together, so that replacing a pod does not hide a second one.
	oomKills int
}

func (s *service) harm() harm {
	restarts, terminating, killed := map[string]int32{}, map[string]time.Time{}, map[string]bool{}
	for _, version := range s.pods.Versions() {
		for _, pod := range version.Value {
			if _, known := terminating[pod.Name]; !known && pod.DeletionTimestamp != nil {
				terminating[pod.Name] = version.Seen
			}
			for _, status := range pod.Status.ContainerStatuses {
				restarts[pod.Name] = max(restarts[pod.Name], status.RestartCount)
				for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
					if end != nil && (end.Reason == "OOMKilled" || s.runtime == "jvm" && end.ExitCode == outOfMemoryErrorExit) {
						killed[end.ContainerID] = true
					}
				}
			}
		}
	}
	found := harm{failedProbes: s.failedProbes(terminating), restarts: -len(s.stops), oomKills: len(killed)}
	for _, count := range restarts {
		found.restarts += int(count)
	}
	return found
}

// failedProbes leaves out a start-up probe that is still waiting, and probes of a container that was told to stop.
func (s *service) failedProbes(terminating map[string]time.Time) (failed []string) {
	for _, version := range s.events.Versions() {
		event := version.Value
		pod, at := event.InvolvedObject.Name, event.LastTimestamp.Time
		unhealthy := event.Reason == "Unhealthy" && !strings.HasPrefix(event.Message, "Startup probe")
		neverStarted := event.Reason == "Killing" && strings.Contains(event.Message, "failed startup probe")
		if !strings.HasPrefix(pod, rig.Name+"-") || !unhealthy && !neverStarted {
			continue
		}
		// An event's time is in whole seconds.
		if since, ok := terminating[pod]; ok && !at.Before(since.Truncate(time.Second)) {
			continue
		}
		if !slices.ContainsFunc(s.stops, func(stop stop) bool {
			return stop.pod == pod && !at.Before(stop.from.Truncate(time.Second)) && !at.After(stop.to.Add(time.Second))
		}) {
			failed = append(failed, fmt.Sprintf("%s %s: %s", at.Format(time.TimeOnly), pod, event.Message))
		}
	}
	return failed
}
