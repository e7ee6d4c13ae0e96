package main

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestCreationTimesAloneAreShownByTheFastClock(t *testing.T) {
	const line = `{"creationTimestamp":"2026-01-05T09:%s","time":"2026-01-05T09:00:10Z"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, line+"\n"+line, "00:10Z", "01:00Z")
	}))
	defer server.Close()
	clock := fastClock{start: time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC), speed: 30}
	response, err := (&http.Client{Transport: restamper{clock, http.DefaultTransport}}).Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if want := fmt.Sprintf(line+"\n"+line, "05:00Z", "30:00Z"); err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestServiceIsSlowOnlyWhenShortOfCPU(t *testing.T) {
	const rate = 100 // One core's worth.
	afterAMinute := func(cpu string) (latest reading) {
		pod := corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Ready: true, Resources: &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}}}
		service := newService()
		for range ticksPerMinute {
			latest = service.serve(time.Time{}, rate, []corev1.Pod{pod})
		}
		return latest
	}
	if ample := afterAMinute("2"); ample.p95 > 0.1 || math.Abs(ample.requestRate-rate) > 5 || math.Abs(ample.cores[""]-1) > 0.1 {
		t.Errorf("with two cores: %+v", ample)
	}
	if short := afterAMinute("800m"); short.p95 < 1 || short.cores[""] > 0.8 {
		t.Errorf("with 800m: %+v", short)
	}
}

func TestRunFailsUnlessCapacityGoesUpAndComesBack(t *testing.T) {
	shape := func(replicas int32, cores float64) moment {
		return moment{replicas: replicas, podCores: cores, readyCores: float64(replicas) * cores}
	}
	for name, run := range map[string]struct {
		summary
		works bool
	}{
		"up and down":  {summary{shape(4, 1), shape(6, 2), shape(2, 1)}, true},
		"idle":         {summary{shape(4, 1), shape(4, 1)}, false},
		"never resize": {summary{shape(4, 1), shape(12, 1), shape(2, 1)}, false},
		"stays high":   {summary{shape(4, 1), shape(12, 2), shape(20, 1)}, false},
	} {
		if err := run.check(); (err == nil) != run.works {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
