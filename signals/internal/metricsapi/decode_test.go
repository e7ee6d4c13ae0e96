package metricsapi

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/fuzz"
)

var sampledAt = time.Unix(1_800_000_000, 0)

// answers encodes a list as a server would.
func answers(tb testing.TB) (asProtobuf, asJSON []byte) {
	tb.Helper()
	using := func(name string, amounts map[corev1.ResourceName]string) metricsv1beta1.ContainerMetrics {
		c := metricsv1beta1.ContainerMetrics{Name: name, Usage: corev1.ResourceList{}}
		for of, amount := range amounts {
			c.Usage[of] = resource.MustParse(amount)
		}
		return c
	}
	list := metricsv1beta1.PodMetricsList{Items: []metricsv1beta1.PodMetrics{{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1", Namespace: "shop", Labels: map[string]string{"app": "web"}},
		Timestamp:  metav1.NewTime(sampledAt), Window: metav1.Duration{Duration: time.Minute},
		Containers: []metricsv1beta1.ContainerMetrics{
			using("app", map[corev1.ResourceName]string{"cpu": "250000001n", "memory": "2048Ki", "swap": "1Mi"}),
			using("idle", map[corev1.ResourceName]string{"cpu": "0", "memory": "0"}),
			using("unread", nil),
		},
	}, {ObjectMeta: metav1.ObjectMeta{Name: "web-2"}}}}
	raw, listErr := list.Marshal()
	envelope, envelopeErr := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: "PodMetricsList"}, Raw: raw}).Marshal()
	asJSON, jsonErr := json.Marshal(list)
	if err := errors.Join(listErr, envelopeErr, jsonErr); err != nil {
		tb.Fatal(err)
	}
	return append([]byte(protobufMark), envelope...), asJSON
}

func TestBothFormsGiveTheSameSamples(t *testing.T) {
	want := map[string]optimizer.Usage{"app": {CPU: new(0.250000001), Memory: new(int64(2 << 20))}, "idle": {CPU: new(0.0)}, "unread": {}}
	asProtobuf, asJSON := answers(t)
	for form, answer := range map[string][]byte{"protobuf": asProtobuf, "JSON": asJSON} {
		pods, err := decode(answer)
		got := map[string]optimizer.Usage{}
		for _, c := range append(pods["web-1"].containers, pods["web-2"].containers...) {
			got[c.name] = pods["web-1"].Of(c.name)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" || len(pods) != 2 || !pods["web-1"].Time.Equal(sampledAt) {
			t.Errorf("%s: %v, %v\n%s", form, err, pods, diff)
		}
		if _, err := decode(answer[:len(answer)/2]); err == nil {
			t.Errorf("half an answer in %s is taken", form)
		}
	}
}

func FuzzDecode(f *testing.F) {
	asProtobuf, asJSON := answers(f)
	f.Add(asProtobuf)
	f.Add(asJSON)
	f.Fuzz(func(t *testing.T, answer []byte) {
		fuzz.BoundMemory(t)
		samples, _ := decode(answer)
		for _, sample := range samples {
			for _, c := range sample.containers {
				if used := sample.Of(c.name); used.CPU != nil && (!fuzz.Finite(*used.CPU) || *used.CPU < 0) || used.Memory != nil && *used.Memory <= 0 {
					t.Errorf("container %q has a use that cannot be", c.name)
				}
			}
		}
	})
}
