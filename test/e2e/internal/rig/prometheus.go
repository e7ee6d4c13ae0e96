package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/trimtab-autoscaler/trimtab/internal/testenv"
)

// Queries for a policy's signals.
const (
	RequestRateQuery = `sum(rate(http_request_duration_seconds_count{job="web"}[30s]))`
	LatencyQuery     = `histogram_quantile(0.95, sum by (le) (rate(http_request_duration_seconds_bucket{job="web"}[30s])))`
)

// StartPrometheus runs Prometheus beside the test, scraping the service's ready pods.
func (r *Rig) StartPrometheus() *testenv.Prometheus {
	r.t.Helper()
	// This relay lets Prometheus reach the pods' metrics, and nothing else, with the test's credentials.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /targets", r.serveTargets)
	mux.HandleFunc("GET /metrics/{pod}", r.relayMetrics)
	relay := httptest.NewServer(mux)
	r.t.Cleanup(relay.Close)
	return testenv.StartPrometheus(r.t, testenv.PrometheusOptions{Config: fmt.Sprintf(`
scrape_configs:
- job_name: %s
  scrape_interval: 5s
  http_sd_configs: [{url: "%s/targets", refresh_interval: 2s}]
`, Name, relay.URL)})
}

func (r *Rig) serveTargets(w http.ResponseWriter, request *http.Request) {
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	pods, err := r.ReadyPods()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	groups := []group{}
	for _, pod := range pods {
		groups = append(groups, group{[]string{request.Host}, map[string]string{"pod": pod.Name, "__metrics_path__": "/metrics/" + pod.Name}})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // If Prometheus has hung up, it asks again.
}

func (r *Rig) relayMetrics(w http.ResponseWriter, request *http.Request) {
	metrics, err := r.clientset.CoreV1().Pods(r.Namespace).
		ProxyGet("http", request.PathValue("pod"), strconv.Itoa(port), "metrics", nil).DoRaw(request.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = w.Write(metrics) // If Prometheus has hung up, it asks again.
}
