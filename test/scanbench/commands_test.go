package scanbench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/series"
)

// command measures a command whose output must have a text so many times.
func command(b *testing.B, name string, times int, text string, args ...string) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		if got := strings.Count(measure(b, args...), text); got != times {
			b.Errorf("the output has %q %d times, want %d", text, got, times)
		}
	})
}

func converted(apps []app) (policies int) {
	for _, a := range apps {
		if a.converted {
			policies++
		}
	}
	return policies
}

const aPolicy, aSummary = "\nkind: ScalingPolicy\n", " warnings and "

func BenchmarkFiles(b *testing.B) {
	apps := newApps(b, time.Now())
	folder := writeManifests(b, apps)
	command(b, "doctor", 1, aSummary, "doctor", "-f", folder)
	command(b, "migrate", converted(apps), aPolicy, "migrate", "-f", folder)
}

func BenchmarkCluster(b *testing.B) {
	env, end := startCluster(b), time.Now().Truncate(time.Minute)
	apps, all := newApps(b, end), []recorded(nil)
	for _, a := range apps {
		all = append(all, a.recorded)
	}
	deploy(b, env, apps)
	kubeconfig, prometheus := "--kubeconfig="+env.Kubeconfig, "--prometheus="+startPrometheus(b, all, end).URL
	command(b, "scan", len(apps), `"source": "Prometheus"`, "scan", "-A", "-o", "json", kubeconfig, prometheus)
	command(b, "doctor", 1, aSummary, "doctor", "-A", kubeconfig, prometheus)
	command(b, "migrate", converted(apps), aPolicy, "migrate", "-A", kubeconfig, prometheus)

	// With no controller running, these read the checkpoints, which is the more work.
	enrol(b, env, apps, end)
	command(b, "report", len(apps), `"origin": "Checkpoint"`, "report", "-A", "-o", "json", "--wait=0", kubeconfig)
	command(b, "explain", 1, `"live": false`, "explain", apps[0].Name, "-n", apps[0].Namespace, "-o", "json", "--wait=0", kubeconfig)
}

// enrol gives each app a policy, and the checkpoint of a month.
func enrol(b *testing.B, env *cluster.Cluster, apps []app, end time.Time) {
	b.Helper()
	var state optimizer.State
	var account ledger.Ledger
	spec := v1alpha1.ScalingPolicySpec{Replicas: &v1alpha1.ReplicaBounds{Max: maxPods}}
	size := optimizer.Resources{CPU: 0.5, Memory: 1 << 30}
	start := end.Add(-31 * ledger.Day)
	for at := start; at.Before(end); at = at.Add(5 * time.Minute) {
		use := optimizer.Usage{CPU: new(0.2 + 0.1*math.Sin(at.Sub(start).Hours()/4)), Memory: new(int64(300 << 20))}
		obs := optimizer.Observation{
			Time: at, Replicas: 1, Containers: []optimizer.Container{{Name: "app", Request: size}}, Price: optimizer.Price{CPUHour: 0.03, GiBHour: 0.004},
			Pods: []optimizer.Pod{{Created: start, ReadySince: start, Containers: []optimizer.PodContainer{{Name: "app", Request: size, Usage: use}}}},
		}
		account.Record(&ledger.Entry{Observation: &obs, Decision: new(optimizer.Decide(&spec, &state, &obs))})
	}
	learned := state.Save()
	totals, err := account.Save(math.MaxInt)
	must(b, err)
	forEach(b, apps, func(_ int, a *app) error {
		name, spec := metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name}, *spec.DeepCopy()
		spec.TargetRef = v1alpha1.TargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: a.Name}
		return errors.Join(
			env.Client.Create(b.Context(), &v1alpha1.ScalingPolicy{ObjectMeta: name, Spec: spec}),
			env.Client.Create(b.Context(), &v1alpha1.ScalingCheckpoint{ObjectMeta: name, TargetRef: spec.TargetRef, State: learned, Account: slices.Clone(totals)}))
	})
}

func BenchmarkBacktest(b *testing.B) {
	end := time.Now().Truncate(time.Minute)
	for _, size := range []int{1, 10} {
		b.Run(fmt.Sprintf("%d-%d_pods", size*minPods, size*maxPods), func(b *testing.B) {
			w := recorded{series.Workload{Namespace: "team", Name: "service"}, newHistory(2, size, end)}
			url := startPrometheus(b, []recorded{w}, end).URL
			if stdout := measure(b, "backtest", w.Name, "-n", w.Namespace, "--prometheus", url, "--no-report", "-o", "json"); !strings.Contains(stdout, `"verdict"`) {
				b.Error("there is no verdict")
			}
		})
	}
}
