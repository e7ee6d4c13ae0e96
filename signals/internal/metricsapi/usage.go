// Package metricsapi reads the resource, custom and external metrics APIs.
package metricsapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
)

const (
	// shareFor is how long one list serves a namespace's policies, which are read together. It is well
	// short of the 5 s between an evaluation and a check for a surge, so that neither gets the other's list.
	shareFor = 3 * time.Second
	// MaxAge allows for metrics-server's slowest usual resolution, a minute, and a missed scrape.
	MaxAge  = 3 * time.Minute
	timeout = 5 * time.Second
)

// PodUsage is what one pod's containers used.
type PodUsage struct {
	Time       time.Time
	containers []containerUse
}

// containerUse has a negative number for what is unknown.
type containerUse struct {
	name   string
	cores  float64
	memory int64
}

// Of returns what a container used, as far as that is known.
func (s PodUsage) Of(container string) (used optimizer.Usage) {
	for _, c := range s.containers {
		if c.name == container && c.cores >= 0 {
			used.CPU = new(c.cores)
		}
		if c.name == container && c.memory >= 0 {
			used.Memory = new(c.memory)
		}
	}
	return used
}

// Usage holds a namespace's latest samples, by pod name. They are shared, and must not be changed.
type Usage map[string]PodUsage

// UsageReader lists pod metrics a namespace at a time, and node metrics. It does no discovery, so the metrics
// API may come and go while it runs.
type UsageReader struct {
	client rest.Interface
	lists  *fetch.Shared[Usage]
	nodes  *fetch.Shared[NodeUsage]
}

// NewUsageReader makes no request.
func NewUsageReader(api *rest.Config) (*UsageReader, error) {
	// Protobuf is several times cheaper to decode.
	api = rest.CopyConfig(api)
	api.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := metricsclient.NewForConfig(api)
	if err != nil {
		return nil, fmt.Errorf("make the metrics API's client: %w", err)
	}
	return &UsageReader{
		client: client.RESTClient(), lists: fetch.NewShared[Usage](timeout, shareFor),
		nodes: fetch.NewShared[NodeUsage](timeout, nodesInterval).ServeStale(maxNodeAge),
	}, nil
}

// Namespace returns the samples of every pod in the namespace, however old.
func (r *UsageReader) Namespace(ctx context.Context, now time.Time, namespace string) (Usage, error) {
	samples, err := r.lists.Get(ctx, now, namespace, func(ctx context.Context) (Usage, error) { return r.list(ctx, namespace) })
	return samples, explainUsageError(err)
}

func (r *UsageReader) list(ctx context.Context, namespace string) (Usage, error) {
	body, err := r.client.Get().Namespace(namespace).Resource("pods").Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	answer, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(answer)
	answer.Reset()
	if _, err := answer.ReadFrom(body); err != nil {
		return nil, err
	}
	return decode(answer.Bytes())
}

// buffers are used again, since an answer is mostly labels, and several times the size of what is kept of it.
var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

func explainUsageError(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled), panics.Caught(err):
		return err
	case errors.Is(err, fetch.ErrTimeout), apierrors.IsTimeout(err):
		return fetch.Errorf(v1alpha1.ReasonSourceTimeout, "the metrics API does not answer within %s; check that metrics-server is healthy", timeout)
	case apierrors.IsNotFound(err):
		return fetch.Errorf(v1alpha1.ReasonMetricsAPIMissing, "the cluster does not serve metrics.k8s.io; install metrics-server")
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return fetch.Errorf(v1alpha1.ReasonSourceDenied, "the controller may not read the metrics API; allow its service account to list pods.metrics.k8s.io")
	default:
		return fetch.Errorf(v1alpha1.ReasonSourceUnreachable, "the metrics API is unavailable; see `kubectl describe apiservice v1beta1.metrics.k8s.io`")
	}
}

// protobufMark begins an answer in protobuf. A runtime.Unknown follows, with the list inside.
const protobufMark = "k8s\x00"

// The fields that are read, by their numbers in the API's generated.proto files.
const (
	unknownRaw                               = 2
	listItems                                = 2
	podMetadata, podTimestamp, podContainers = 1, 2, 4
	metadataName                             = 1
	containerName, containerUsage            = 1, 2
	entryKey, entryValue                     = 1, 2
	quantityText                             = 1
)

const usualContainers = 2

// Use past these is a counter that has wrapped, and counts as unknown.
const maxCores, maxBytes = 1 << 20, 1 << 60

// decode reads a PodMetricsList. The generated decoder would build every pod's labels and a map for
// each container, which would be a quarter of all that the controller allocates.
func decode(answer []byte) (Usage, error) {
	envelope, isProtobuf := bytes.CutPrefix(answer, []byte(protobufMark))
	if !isProtobuf {
		return decodeJSON(answer)
	}
	var w wire
	pods := slices.Collect(w.each(w.last(envelope, unknownRaw), listItems))
	samples := make(Usage, len(pods))
	for _, pod := range pods {
		var taken metav1.Time
		w.note(taken.Unmarshal(w.last(pod, podTimestamp)))
		sample := PodUsage{Time: taken.Time, containers: make([]containerUse, 0, usualContainers)}
		for container := range w.each(pod, podContainers) {
			sample.Add(string(w.last(container, containerName)),
				w.amount(container, containerUsage, corev1.ResourceCPU), w.amount(container, containerUsage, corev1.ResourceMemory))
		}
		samples[string(w.last(w.last(pod, podMetadata), metadataName))] = sample
	}
	return samples, w.err
}

func decodeJSON(answer []byte) (Usage, error) {
	var list metricsv1beta1.PodMetricsList
	if err := quantity.Unmarshal(json.Unmarshal, answer, &list); err != nil {
		return nil, err
	}
	samples := make(Usage, len(list.Items))
	for _, pod := range list.Items {
		sample := PodUsage{Time: pod.Timestamp.Time}
		for _, container := range pod.Containers {
			amount := func(name corev1.ResourceName) resource.Quantity {
				if used, ok := container.Usage[name]; ok {
					return used
				}
				return unlisted
			}
			sample.Add(container.Name, amount(corev1.ResourceCPU), amount(corev1.ResourceMemory))
		}
		samples[pod.Name] = sample
	}
	return samples, nil
}

// unlisted stands for a resource of which a container has no sample.
var unlisted = *resource.NewQuantity(-1, resource.DecimalSI)

// Add takes a container's sample. A negative quantity is unknown.
func (s *PodUsage) Add(container string, cpu, memory resource.Quantity) {
	used := containerUse{container, -1, -1}
	if cpu.Sign() >= 0 && cpu.CmpInt64(maxCores) <= 0 {
		used.cores = float64(cpu.ScaledValue(resource.Nano)) / 1e9
	}
	// A running process has a working set, so zero stands for a sample that was missed.
	if memory.Sign() > 0 && memory.CmpInt64(maxBytes) <= 0 {
		used.memory = memory.Value()
	}
	s.containers = append(s.containers, used)
}

// wire walks protobuf messages without copying them, and keeps the first error.
type wire struct{ err error }

func (w *wire) note(err error) { w.err = cmp.Or(w.err, err) }

// each yields the values of a field that holds text or a message.
func (w *wire) each(message []byte, field protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			number, kind, length := protowire.ConsumeField(message)
			if length < 0 {
				w.note(protowire.ParseError(length))
				return
			}
			if number == field && kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(message)
				if value, _ := protowire.ConsumeBytes(message[tag:]); !yield(value) {
					return
				}
			}
			message = message[length:]
		}
	}
}

func (w *wire) last(message []byte, field protowire.Number) (found []byte) {
	for value := range w.each(message, field) {
		found = value
	}
	return found
}

func (w *wire) amount(message []byte, field protowire.Number, name corev1.ResourceName) resource.Quantity {
	for entry := range w.each(message, field) {
		if string(w.last(entry, entryKey)) == string(name) {
			used, err := quantity.Parse(string(w.last(w.last(entry, entryValue), quantityText)))
			w.note(err)
			return used
		}
	}
	return unlisted
}
