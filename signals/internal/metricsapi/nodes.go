package metricsapi

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
)

const (
	// nodesInterval is metrics-server's usual resolution. One list serves every policy for that long.
	nodesInterval = 15 * time.Second
	// nodesWait is the longest that a reading waits. A later answer serves the readings after it.
	nodesWait = 250 * time.Millisecond
	// maxNodeAge allows for a resolution of a minute. Idle cores that were seen before that may be long gone.
	maxNodeAge = 2 * time.Minute
)

// The fields of NodeMetrics that are read.
const nodeMetadata, nodeTimestamp, nodeUsage = 1, 2, 4

// NodeUsage holds the nodes' latest samples, by name. It is shared, and must not be changed.
type NodeUsage map[string]nodeSample

type nodeSample struct {
	taken    time.Time
	milliCPU int64
}

// MilliCPU returns what a node uses, if it has a recent sample.
func (u NodeUsage) MilliCPU(now time.Time, node string) (used int64, known bool) {
	sample, found := u[node]
	return sample.milliCPU, found && now.Sub(sample.taken).Abs() <= maxNodeAge
}

// add takes zero for a sample that was missed, since a kubelet alone uses some CPU.
func (u NodeUsage) add(node string, taken time.Time, cpu resource.Quantity) {
	if cpu.Sign() > 0 && cpu.CmpInt64(maxCores) <= 0 {
		u[node] = nodeSample{taken, cpu.MilliValue()}
	}
}

// Nodes returns nothing if the metrics API is down, slow or forbidden. That is no error, because no policy asks for this signal.
func (r *UsageReader) Nodes(ctx context.Context, now time.Time) NodeUsage {
	ctx, cancel := context.WithTimeout(ctx, nodesWait)
	defer cancel()
	samples, _ := r.nodes.Get(ctx, now, "", func(ctx context.Context) (NodeUsage, error) {
		answer, err := r.client.Get().Resource("nodes").DoRaw(ctx)
		if err != nil {
			// A refusal is shared as an empty answer, so that it is not asked for more often than one.
			return nil, ctx.Err()
		}
		return decodeNodes(answer)
	})
	return samples
}

// decodeNodes reads a NodeMetricsList. As with pods, it skips the labels, which are most of it.
func decodeNodes(answer []byte) (NodeUsage, error) {
	samples := NodeUsage{}
	envelope, isProtobuf := bytes.CutPrefix(answer, []byte(protobufMark))
	if !isProtobuf {
		var list metricsv1beta1.NodeMetricsList
		if err := quantity.Unmarshal(json.Unmarshal, answer, &list); err != nil {
			return nil, err
		}
		for i := range list.Items {
			samples.add(list.Items[i].Name, list.Items[i].Timestamp.Time, list.Items[i].Usage[corev1.ResourceCPU])
		}
		return samples, nil
	}
	var w wire
	for node := range w.each(w.last(envelope, unknownRaw), listItems) {
		var taken metav1.Time
		w.note(taken.Unmarshal(w.last(node, nodeTimestamp)))
		samples.add(string(w.last(w.last(node, nodeMetadata), metadataName)), taken.Time, w.amount(node, nodeUsage, corev1.ResourceCPU))
	}
	if w.err != nil {
		return nil, w.err
	}
	return samples, nil
}
