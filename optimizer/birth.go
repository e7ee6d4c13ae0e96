package optimizer

import (
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// birthSize is what the template should give new pods while sizes go in place. It is the size that
// suits the last days, and not this minute, since a pod can always be shrunk but not always grown.
func (p *pass) birthSize(step []Container) []Container {
	if len(step) == 0 || p.main().rules.CPU != changeLive {
		return step
	}
	if p.demand.modelled && p.Load.Evidence >= online.Hour && p.since(p.Track.BirthReviewed) >= online.Hour && p.settledSurcharge() == 0 {
		how := sizing{lower: true, restarts: true}
		kept := pod{sizes: step, load: p.podLoad(step)}
		largest := p.main().cpuBounds.clamp(min(p.Cores.Trusted(), p.preferredCores()))
		best := p.cheapestOverTime(p.candidates(kept, how, largest), false, 0)
		p.Track.BirthCores, p.Track.BirthReviewed = p.mainCores(best.sizes), p.now()
	}
	if p.policy.spec.Resize == v1alpha1.ResizeInPlace || p.policy.spec.Pause != nil {
		return step
	}
	const nearEnough = 1.1
	if p.Track.BirthCores <= nearEnough*p.mainCores(step) && p.Track.BirthCores*nearEnough*nearEnough >= p.mainCores(step) || p.Track.BirthCores == 0 {
		return step
	}
	born := p.buildPod(sizing{cores: p.Track.BirthCores, lower: true}, make([]Container, len(step)))
	for i := range step {
		if size := &born.sizes[i]; size.Request.Memory < step[i].Request.Memory {
			size.Request.Memory, size.Limit.Memory = step[i].Request.Memory, step[i].Limit.Memory
		}
	}
	if !born.fits || !p.fitsNode(born.sizes) || p.Room.Granted != nil {
		return step
	}
	return born.sizes
}
