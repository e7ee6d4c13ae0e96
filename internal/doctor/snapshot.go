package doctor

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/pricing"
)

// source is something that checks read, and that a Snapshot may lack.
type source int

const (
	sourceLiveCluster source = iota
	sourceAllNamespaces
	sourceWorkloads
	sourceAutoscalers
	sourceEngines
	sourceNodes
	sourceNodeAutoscaler
	sourcePods
	sourceServices
	sourceQuotas
	sourceLimitRanges
	sourceWrites
	sourceUsage
	sourcePrometheus
	sourceLatency
	sourceCAdvisor
)

// Snapshot is all that the checks may look at.
type Snapshot struct {
	now     time.Time
	targets []*target

	nodes []*corev1.Node
	// nodesAutoscaled says that nodes are added for pods that do not fit.
	nodesAutoscaled bool
	// placeableKnown says that each target's placeable is set, although nodes is empty.
	placeableKnown bool
	// pods has those of no workload too.
	pods    []*corev1.Pod
	podUse  map[podKey]containerUse
	nodeUse map[string]optimizer.Resources
	prices  *pricing.List
	waste   map[*target]*waste

	engines []*engine
	// engineIndex has places in engines.
	engineIndex engineIndex
	// argoIgnores has Argo CD's system-wide ignore rules, by the key in its ConfigMap.
	argoIgnores map[string]string
	// scalable says which kinds have a scale subresource, where that is known.
	scalable map[schema.GroupKind]bool
	// unserved has the groups of the metrics APIs that are known not to answer.
	unserved map[string]bool

	// renewed is when each of Trimtab's Leases, by name, was last renewed, where that may be read.
	renewed map[string]time.Time

	// gaps says why sources are missing, and denied lists the resources that were forbidden to user.
	gaps   map[source]sets.Set[string]
	denied []string
	user   string
	// unreadable has a finding for each file or object that was left out.
	unreadable []Finding
	// oneNamespace says that the user has named the namespace to examine.
	oneNamespace bool
	// locations has FILE:LINE of each object that was read from a file.
	locations map[objectKey]string
	// kubectlFlags lead a pasted command to the cluster that was examined.
	kubectlFlags []string
}

func (s *Snapshot) lacks(missing source) bool { return len(s.gaps[missing]) > 0 }

func (s *Snapshot) addGap(missing source, reason string) {
	if s.gaps[missing] == nil {
		s.gaps[missing] = sets.New[string]()
	}
	s.gaps[missing].Insert(reason)
}

// containerUse is what one pod's containers use, by name.
type containerUse map[string]optimizer.Resources

type podKey struct{ namespace, name string }

// target is a workload with everything that affects its scaling.
type target struct {
	*workload.Workload
	// unseen says that the workload is known only from an autoscaler's reference.
	unseen bool
	// omitsReplicas and omitsNamespace say that a manifest leaves the field out.
	omitsReplicas, omitsNamespace bool
	// parked says that it is the target of a Flagger Canary, and hasPrimary that the copy which serves in its place was read.
	parked, hasPrimary bool
	// createFailure is why the workload's controller cannot create pods.
	createFailure string
	// rolling is set for a Deployment that is updated by rolling.
	rolling *appsv1.RollingUpdateDeployment

	// job is set for a ScalingJob or a ScaledJob, which has no other scalers.
	job     *jobScaler
	scalers []*autoscaler
	live    []*corev1.Pod
	// inferred are the pods that are known only from Prometheus.
	inferred []*corev1.Pod
	next     *corev1.Pod
	// placeable is the most replicas that the nodes can hold under its anti-affinity, or zero for no known limit.
	placeable int32
	// sticky has the Services that pin clients to the pods.
	sticky []*corev1.Service
	quotas []*corev1.ResourceQuota

	rewrites rewrites
	trend    trend
	// requestRates are each ready pod's requests a second, where Prometheus has them.
	requestRates map[string]float64
	// throttled is, by container, the largest share of CPU periods in which a pod was throttled.
	throttled map[string]float64
}

func (w *target) named(names []string) bool {
	return slices.Contains(names, w.Name) || slices.ContainsFunc(w.scalers, func(a *autoscaler) bool { return slices.Contains(names, a.Name) })
}

func (w *target) scalersThat(test func(*autoscaler) bool) []*autoscaler {
	return slices.DeleteFunc(slices.Clone(w.scalers), func(a *autoscaler) bool { return !test(a) })
}

// replicaScaler returns the autoscaler that allows the most replicas, or nil if none has replica bounds.
func (w *target) replicaScaler() *autoscaler {
	var best *autoscaler
	for _, a := range w.scalersThat((*autoscaler).HasReplicas) {
		// One that acts goes before a policy that only recommends.
		if best == nil || a.Active && !best.Active || a.Active == best.Active && a.Max > best.Max {
			best = a
		}
	}
	return best
}

// peakUse is the most that the container uses in any pod, or zero if that is not known.
func (s *Snapshot) peakUse(w *target, container string) (peak optimizer.Resources) {
	for _, pod := range w.live {
		use := s.podUse[podKey{pod.Namespace, pod.Name}][container]
		peak = optimizer.Resources{CPU: max(peak.CPU, use.CPU), Memory: max(peak.Memory, use.Memory)}
	}
	return peak
}

// objectKey leaves out the group, which references may omit, and the kind's case, which the HPA ignores.
type objectKey struct{ namespace, kind, name string }

func keyFor(namespace, kind, name string) objectKey {
	return objectKey{namespace, strings.ToLower(kind), name}
}

func keyOf(o *workload.Object) objectKey { return keyFor(o.Namespace, o.GVK.Kind, o.Name) }

func fullName(o *workload.Object) string { return o.GVK.Kind + " " + o.Namespace + "/" + o.Name }

// stored tells an object of a cluster, saved or live, from a manifest that someone wrote.
func stored(o *workload.Object) bool {
	return o.ResourceVersion != "" || o.UID != "" || len(o.ManagedFields) > 0
}

// autoscaler is an HPA, a VPA, a ScaledObject or a ScalingPolicy.
type autoscaler struct {
	*autoscalers.Autoscaler
	// throughOwner says that the target is the operator's resource that owns the workload.
	throughOwner bool
	// adoptedBy is the policy in Apply mode that adopts this HPA or ScaledObject.
	adoptedBy *autoscaler
}

func (a *autoscaler) pinned() bool { return a.HasReplicas() && a.Min >= a.Max }

func (a *autoscaler) activeVPA() bool { return a.Active && a.Kind == autoscalers.VPA }

func (a *autoscaler) resizes() bool {
	return a.Policy != nil && a.Policy.Spec.Resize != v1alpha1.ResizeNever
}

func (a *autoscaler) condition(kind v1alpha1.ConditionType) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(a.Conditions, string(kind)), metav1.Condition{})
}

// raiseMax suggests a maximum that leaves room to scale.
func (f *fix) raiseMax(a *autoscaler) *fix {
	return f.merge(&a.Object, a.Kind.Paths().Max.Nest(max(2*a.Max, 2*a.Min, 4)))
}

func namesOf(scalers []*autoscaler) string {
	names := make([]string, len(scalers))
	for i, a := range scalers {
		names[i] = a.String()
	}
	return inWords(names)
}
