package projection

import (
	"fmt"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// oftenShare is the share of steps from which something is more than a start-up or a passing burst.
const oftenShare = 0.05

// shortfalls goes by whole pods for CPU, which their containers share, and by containers for memory.
func (p *past) shortfalls(live *optimizer.Observation) (found []string) {
	for _, killed := range kills(live) {
		if text := fmt.Sprintf("Container %s was OOM-killed in the last week.", killed.Name); !slices.Contains(found, text) {
			found = append(found, text)
		}
	}
	var requested float64
	for _, c := range p.containers {
		requested += c.Request.CPU
	}
	if requested == 0 && len(p.containers) > 0 {
		found = append(found, "Its pods request no CPU.")
	} else if share, peak := p.over(requested, cpuOfAPod); share >= oftenShare {
		found = append(found, fmt.Sprintf("A pod requests %s of CPU, and uses more %s, up to %s.", human.CPU(requested), p.howOften(share), human.CPU(peak)))
	}
	for c, container := range p.containers[:len(live.Containers)] {
		request := float64(container.Request.Memory)
		if request == 0 {
			found = append(found, fmt.Sprintf("Container %s requests no memory.", container.Name))
		} else if share, peak := p.over(request, func(s *step) float64 { return float64(s.samples[c].Memory) }); share >= oftenShare {
			found = append(found, fmt.Sprintf("Container %s requests %s of memory, and uses more %s, up to %s.", container.Name, human.Bytes(request), p.howOften(share), human.Bytes(peak)))
		}
	}
	return found
}

func cpuOfAPod(s *step) (cores float64) {
	for _, sample := range s.samples {
		cores += float64(sample.CPU) / float64(s.whole())
	}
	return cores
}

// over returns the share of the steps with pods in which usage passed a request, and the highest usage.
func (p *past) over(request float64, usage func(*step) float64) (share, peak float64) {
	var ran, over float64
	for i := range p.steps {
		if s := &p.steps[i]; s.pods > 0 {
			used := usage(s)
			ran, peak = ran+1, max(peak, used)
			if used > request {
				over++
			}
		}
	}
	return over / max(ran, 1), peak
}

func (p *past) howOften(share float64) string {
	if p.sampled {
		return "now"
	}
	return human.WholePercent(share) + " of the time"
}
