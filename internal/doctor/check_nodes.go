package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

const (
	// A node is full from fullFrom of its allocatable on, and idle up to idleBelow of what is requested.
	fullFrom, idleBelow = 0.7, 0.4
	// maxWasteFindings bounds the findings on a cluster in which everything asks for too much.
	maxWasteFindings = 10
)

// amounts are cores and bytes, in the order of workload.Sized.
type amounts [len(workload.Sized)]float64

func amountsOf(r optimizer.Resources) amounts { return amounts{r.CPU, float64(r.Memory)} }

func (a *amounts) add(times float64, other amounts) {
	for i := range a {
		a[i] += times * other[i]
	}
}

// podGroup is some pods of one size, with what each uses. Unknown use counts as the whole request.
type podGroup struct {
	of           *target
	count        float64
	request, use amounts
	measured     bool
}

// pool is a node with its pods, or all nodes with all workloads where no pod is known.
type pool struct {
	nodes  []*corev1.Node
	groups []podGroup
}

// waste is what one workload requests and does not use, on nodes that are full and idle.
type waste struct {
	request, use amounts
	// inflated says which resources fill those nodes.
	inflated [len(workload.Sized)]bool
	monthly  float64
	// summary is of all such nodes.
	summary string
}

// recommendedUse stands in for measured use. It is above it, by the VPA's margin.
func (w *target) recommendedUse() containerUse {
	use := containerUse{}
	if vpas := w.scalersThat(func(a *autoscaler) bool { return len(a.Recommendation) > 0 }); len(vpas) > 0 {
		for name, target := range vpas[0].Recommendation {
			use[name] = workload.Amount(target)
		}
	}
	return use
}

func (s *Snapshot) pools() []pool {
	groupOf := func(w *target, pod *corev1.Pod, count float64) podGroup {
		g := podGroup{of: w, count: count, request: amountsOf(workload.Amount(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})))}
		use := s.podUse[podKey{pod.Namespace, pod.Name}]
		if len(use) == 0 {
			use = w.recommendedUse()
		}
		for _, one := range use {
			g.use.add(1, amountsOf(one))
		}
		g.measured = len(use) > 0
		if !g.measured {
			g.use = g.request
		}
		return g
	}
	byNode := map[string][]podGroup{}
	whole := pool{nodes: s.nodes}
	for _, w := range s.targets {
		for _, pod := range w.live {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], groupOf(w, pod, 1))
		}
		if len(s.pods) == 0 && !w.Batch {
			whole.groups = append(whole.groups, groupOf(w, w.next, float64(w.Replicas)))
		}
	}
	pools := []pool{whole}
	for _, node := range s.nodes {
		if !placement.Virtual(node) {
			pools = append(pools, pool{[]*corev1.Node{node}, byNode[node.Name]})
		}
	}
	return pools
}

// estimateUnmeasured gives pods without a sample their part of what their nodes use.
func (s *Snapshot) estimateUnmeasured(p *pool) {
	var left, unmeasured amounts
	for _, node := range p.nodes {
		use, known := s.nodeUse[node.Name]
		if !known {
			return
		}
		left.add(1, amountsOf(use))
	}
	for _, g := range p.groups {
		if g.measured {
			left.add(-g.count, g.use)
		} else {
			unmeasured.add(g.count, g.request)
		}
	}
	for j := range p.groups {
		for i := range left {
			if g := &p.groups[j]; !g.measured && unmeasured[i] > 0 {
				g.use[i] = g.request[i] * max(left[i], 0) / unmeasured[i]
			}
		}
	}
}

// inflated says which resources fill the pool by request and go unused. If one that fills it is used, none is inflated.
func (p *pool) inflated() (which [len(workload.Sized)]bool, allocatable, request, use amounts) {
	for _, node := range p.nodes {
		allocatable.add(1, amountsOf(workload.Amount(node.Status.Allocatable)))
	}
	for _, g := range p.groups {
		request.add(g.count, g.request)
		use.add(g.count, g.use)
	}
	for i := range which {
		which[i] = allocatable[i] > 0 && request[i] >= fullFrom*allocatable[i]
		if which[i] && use[i] > idleBelow*request[i] || use[i] > fullFrom*allocatable[i] {
			return [len(which)]bool{}, allocatable, request, use
		}
	}
	return which, allocatable, request, use
}

// findWaste counts all that runs on the nodes, but ranks none of those left out.
func (s *Snapshot) findWaste(leftOut []*target) map[*target]*waste {
	if len(s.nodes) == 0 || s.lacks(sourceAllNamespaces) {
		return nil
	}
	byTarget := map[*target]*waste{}
	var names []string
	var allocatable, request, use amounts
	var monthly float64
	for _, p := range s.pools() {
		s.estimateUnmeasured(&p)
		inflated, has, asked, used := p.inflated()
		if !slices.Contains(inflated[:], true) {
			continue
		}
		first := len(names)
		for _, node := range p.nodes {
			names = append(names, node.Name)
		}
		allocatable.add(1, has)
		request.add(1, asked)
		use.add(1, used)
		rate := s.prices.Over(names[first:]).Rate
		for _, g := range p.groups {
			idle := g.count * ledger.HoursAMonth * (max(g.request[0]-g.use[0], 0)*rate.CPUHour + max(g.request[1]-g.use[1], 0)/quantity.GiB*rate.GiBHour)
			monthly += idle
			byTarget[g.of] = cmp.Or(byTarget[g.of], &waste{}).plus(g, inflated, idle)
		}
	}
	summary := fmt.Sprintf("%d of %d nodes are full by requests but mostly idle: %.0f%% of their CPU is requested and %.0f%% used, and %.0f%% of their memory is requested and %.0f%% used. "+
		"Unused requests there cost %s a month. Prices come from %s.", len(names), len(s.nodes), 100*request[0]/allocatable[0], 100*use[0]/allocatable[0],
		100*request[1]/max(allocatable[1], 1), 100*use[1]/max(allocatable[1], 1), s.money(monthly), s.prices.Over(names).Source.Describe())
	maps.DeleteFunc(byTarget, func(of *target, w *waste) bool { return !w.idle(0) && !w.idle(1) || slices.Contains(leftOut, of) })
	ranked := slices.SortedFunc(maps.Keys(byTarget), func(a, b *target) int {
		return cmp.Or(cmp.Compare(byTarget[b].monthly, byTarget[a].monthly), compareObjects(&a.Object, &b.Object))
	})
	for i, w := range ranked {
		byTarget[w].summary = summary
		// What costs under a fiftieth of the whole buys no node.
		if i >= maxWasteFindings || i > 0 && byTarget[w].monthly < monthly/50 {
			delete(byTarget, w)
		}
	}
	return byTarget
}

func (s *Snapshot) money(amount float64) string {
	return human.Money(human.Symbol(s.prices.Over(nil).Rate.Currency), amount)
}

func (w *waste) plus(g podGroup, inflated [len(workload.Sized)]bool, monthly float64) *waste {
	w.request.add(g.count, g.request)
	w.use.add(g.count, g.use)
	w.monthly += monthly
	for i := range inflated {
		w.inflated[i] = w.inflated[i] || inflated[i]
	}
	return w
}

func (w *waste) idle(i int) bool {
	return w.inflated[i] && w.request[i] > 0 && w.use[i] <= idleBelow*w.request[i]
}

func requestsInflateNodes(s *Snapshot, w *target) []Finding {
	found := s.waste[w]
	if found == nil {
		return nil
	}
	return []Finding{{
		Severity: Warning, Fix: s.smallerRequests(w, found).String(),
		Evidence: fmt.Sprintf("It requests %s of CPU and %s of memory, but uses %s and %s. The unused requests cost %s a month. %s",
			human.CPU(found.request[0]), human.Bytes(found.request[1]), human.CPU(found.use[0]), human.Bytes(found.use[1]), s.money(found.monthly), found.summary),
		Cause: "Nodes are added for requests, not for usage, so oversized requests pay for idle nodes.",
	}}
}

func (s *Snapshot) smallerRequests(w *target, found *waste) *fix {
	if sizing := w.scalersThat(func(a *autoscaler) bool { return a.Active && a.resizes() }); len(sizing) > 0 {
		return s.fix().say("%s sets the requests, and decreases them as it learns. To see what holds them up, run trimtab explain, or:", sizing[0]).on(&sizing[0].Object, "describe")
	}
	fix := s.fix().say("This is twice the current usage. Check it against the peaks of a week first, as trimtab backtest does.")
	recommended := w.recommendedUse()
	for _, c := range workload.Containers(&w.next.Spec) {
		requests, asked := corev1.ResourceList{}, amountsOf(workload.Amount(c.Resources.Requests))
		peak := amountsOf(cmp.Or(s.peakUse(w, c.Name), recommended[c.Name]))
		for i, name := range workload.Sized {
			if !found.idle(i) {
				continue
			}
			minimum := amounts{0.01, 32 << 20}[i]
			if lower := max(headroom*cmp.Or(peak[i], asked[i]*found.use[i]/found.request[i]), minimum); lower < asked[i] {
				requests[name] = quantityOf(name, lower)
			}
		}
		if len(requests) > 0 {
			fix.resize(w, c.Name, corev1.ResourceRequirements{Requests: requests})
		}
	}
	return fix
}
