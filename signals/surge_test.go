package signals

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/metricsapi"
)

func TestOnlyALargeRiseInABusyPodIsASurge(t *testing.T) {
	for name, c := range map[string]struct {
		before, now *float64
		want        bool
	}{
		"a surge":           {new(0.4), new(0.9), true},
		"noise":             {new(0.6), new(0.7), false},
		"nearly idle still": {new(0.01), new(0.3), false},
		"a decrease":        {new(0.9), new(0.6), false},
		"unknown now":       {new(0.4), nil, false},
		"unknown before":    {nil, new(0.9), false},
	} {
		obs := &optimizer.Observation{Pods: []optimizer.Pod{{Name: "web", ReadySince: time.Unix(1, 0), Containers: []optimizer.PodContainer{
			{Name: "app", Request: optimizer.Resources{CPU: 1}, Usage: optimizer.Usage{CPU: c.before}},
		}}}}
		using := func(cores float64) (pod metricsapi.PodUsage) {
			pod.Add("app", *resource.NewMilliQuantity(int64(1000*cores), resource.DecimalSI), resource.Quantity{})
			return pod
		}
		sample := UsageSample{metricsapi.Usage{"web": using(ptr.Deref(c.now, -1)), "another": using(9)}}
		if got := sample.SurgedSince(obs); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
