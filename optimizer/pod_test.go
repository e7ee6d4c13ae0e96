package optimizer_test

import (
	"testing"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestPodCutToTheClustersCapCountsForItsRealSize(t *testing.T) {
	each(t, only(func(s setup) bool { return !s.bare }), func(w *world) {
		const demand, most = 6, 0.55
		w.rules.PodMaxRequest = optimizer.Resources{CPU: most}
		w.app.memory = uses(3600 * mi)
		w.demand(demand)
		w.deploy(20, guaranteed(0.5, 4*gi))
		all := w.run(day / 4)
		w.never(all, "a pod is over the cap", func(f frame) bool { return f.cpu() > most })
		w.never(all, "the goal is short of the load", func(f frame) bool {
			return float64(f.Goal.Replicas)*f.Goal.Containers[0].Request.CPU < demand
		})
		w.keepsService(all)
	})
}
