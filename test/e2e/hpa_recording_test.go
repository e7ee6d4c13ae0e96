//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/trimtab-autoscaler/trimtab/test/e2e/internal/rig"
)

const cpuHPA = `
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 1
  maxReplicas: 12
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
`

// TestRecordHPAOnALoadStep records Kubernetes' own HPA, to check the simulated one against.
func TestRecordHPAOnALoadStep(t *testing.T) {
	const low, high, startReplicas = 10, 42, 2
	r := rig.New(t)
	r.Deploy(rig.Service{Replicas: startReplicas, CPU: "100m", Memory: "32Mi", Flags: []string{"-work=10ms"}})
	traffic := r.StartTraffic(low)
	r.Narrate(traffic)
	r.Until("the pods' load is measured", 3*time.Minute, func() error {
		snapshot, err := r.Snapshot()
		if err == nil && (snapshot.Measured < startReplicas || snapshot.UsedMilliCPU < low*10) {
			return fmt.Errorf("metrics-server has only %+v", snapshot)
		}
		return err
	})
	r.Apply(cpuHPA)

	var csv strings.Builder
	csv.WriteString("seconds,requests_per_second,cpu_cores,replicas,ready_replicas,hpa_utilization_percent\n")
	start := time.Now()
	samples := time.NewTicker(5 * time.Second)
	defer samples.Stop()
	record := func(rate int, span time.Duration) (replicas int32) {
		traffic.SetRate(rate)
		for end := time.Since(start) + span - time.Second; time.Since(start) < end; <-samples.C {
			var deployment appsv1.Deployment
			r.Must(r.Get(rig.Name, &deployment))
			snapshot, err := r.Snapshot()
			r.Must(err)
			replicas = *deployment.Spec.Replicas
			fmt.Fprintf(&csv, "%.0f,%d,%.3f,%d,%d,%s\n", time.Since(start).Seconds(), rate,
				float64(snapshot.UsedMilliCPU)/1000, replicas, len(snapshot.ReadyMilliCPU), hpaUtilization(r))
		}
		return replicas
	}
	before := record(low, time.Minute)
	during := record(high, 3*time.Minute)
	after := record(low, 7*time.Minute) // The HPA waits five minutes before it scales down.

	r.Must(os.WriteFile(r.Artifact("recording.csv"), []byte(csv.String()), 0o600))
	r.Must(os.WriteFile(r.Artifact("objects.yaml"), []byte(r.Run("kubectl", "get", "deployment,hpa", "-o", "yaml")), 0o600))
	r.Say("saved %s", r.Artifact("recording.csv"))
	if during <= before || after >= during {
		t.Errorf("replicas went %d, %d, %d; a recording needs a step up and back down", before, during, after)
	}
}

// hpaUtilization is empty while the HPA has no figure.
func hpaUtilization(r *rig.Rig) string {
	var hpa autoscalingv2.HorizontalPodAutoscaler
	r.Must(r.Get(rig.Name, &hpa))
	for _, metric := range hpa.Status.CurrentMetrics {
		if metric.Resource != nil && metric.Resource.Current.AverageUtilization != nil {
			return fmt.Sprint(*metric.Resource.Current.AverageUtilization)
		}
	}
	return ""
}
