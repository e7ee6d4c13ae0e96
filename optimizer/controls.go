package optimizer

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// controls reports whether the policy lets Trimtab size one resource of a container.
func (s *settings) controls(container string, name corev1.ResourceName) bool {
	entry := s.entry(container)
	return s.spec.Resize != v1alpha1.ResizeNever && entry.Mode != v1alpha1.ContainerOff &&
		(len(entry.ControlledResources) == 0 || slices.Contains(entry.ControlledResources, name))
}

// applyControls narrows what may be done to a container to what its entry in the policy allows.
func (p *pass) applyControls(c *containerReading) {
	name := c.size.Name
	c.cpuCap, c.memoryCap = p.policy.utilisationCap(name, corev1.ResourceCPU), p.policy.utilisationCap(name, corev1.ResourceMemory)
	if c.keepsLimits = p.policy.entry(name).ControlledValues == v1alpha1.RequestsOnly; c.keepsLimits {
		p.keepLimits(c)
	}
	if !p.policy.controls(name, corev1.ResourceCPU) {
		c.rules.CPU = ChangeNever
	}
	if !p.policy.controls(name, corev1.ResourceMemory) {
		c.rules.Memory = ChangeNever
	}
}

// keepLimits keeps requests under limits that stay, and within the namespace's ratio to them.
func (p *pass) keepLimits(c *containerReading) {
	limit, ratio := c.size.Limit, p.obs.Rules.MaxLimitRatio
	var least Resources
	if ratio.CPU >= 1 {
		least.CPU = roundCores(limit.CPU / ratio.CPU)
	}
	if ratio.Memory >= 1 {
		least.Memory = min(int64(roundBytes(float64(limit.Memory)/ratio.Memory)), limit.Memory)
	}
	c.cpuBounds = c.cpuBounds.within(least.CPU, limit.CPU)
	c.memoryBounds = c.memoryBounds.within(float64(least.Memory), float64(limit.Memory))

	// A smaller request makes a Guaranteed pod Burstable, which only a new pod can be.
	if slices.ContainsFunc(p.obs.Containers, func(c Container) bool { return !guaranteed(withDefaults(c.Name, c.Request, c.Limit)) }) {
		return
	}
	for _, rule := range []*Changeability{&c.rules.CPU, &c.rules.Memory} {
		if p.policy.spec.Resize == v1alpha1.ResizeInPlace {
			*rule = ChangeNever
		} else if *rule == changeLive {
			*rule = ChangeRestarts
		}
	}
}

// uncontrolled says what in the container's entry stands in the way of more of a resource, if anything does.
func (p *pass) uncontrolled(container string, name corev1.ResourceName) string {
	switch {
	case p.policy.entry(container).Mode == v1alpha1.ContainerOff:
		return "Its mode in spec.containers is Off. Set it to Auto, or raise the request by hand."
	case p.policy.spec.Resize != v1alpha1.ResizeNever && !p.policy.controls(container, name):
		return fmt.Sprintf("Add %s to its controlledResources, or raise the request by hand.", name)
	}
	return ""
}

func limitKept(container, resource string) Limitation {
	return Limitation{v1alpha1.ReasonSizeFixed, fmt.Sprintf(
		"Container %s needs more %s than its limit, which RequestsOnly leaves alone. Raise the limit, or set controlledValues to RequestsAndLimits.", container, resource)}
}
