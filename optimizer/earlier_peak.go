package optimizer

import "github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"

// CoverEarlierPeak has the state count bytes of memory, which a container used before the state began,
// as if seen on its first day. The peak is thus covered until a full week has been observed since.
// It may be called before every Decide, and does nothing until the container's use has been sampled.
func (s *State) CoverEarlierPeak(container string, bytes int64) {
	for i := range s.learned.Containers {
		c := &s.learned.Containers[i]
		peak := &c.Memory.Peak
		if firstDay := int(peak.Sampled / online.Day); c.Name == container && peak.Sampled > 0 && firstDay < len(peak.Days) {
			peak.Days[firstDay] = max(peak.Days[firstDay], float64(bytes))
		}
	}
}
