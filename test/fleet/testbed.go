package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab-autoscaler/trimtab/internal/controller"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/internal/monitoring"
	"github.com/trimtab-autoscaler/trimtab/test/internal/must"
)

// waitTimeout bounds every wait for something that is not being measured.
const waitTimeout, pollPeriod = 15 * time.Minute, 100 * time.Millisecond

// A testbed is a cluster with a fleet in it, for autoscalers to run on.
type testbed struct {
	*bench
	*fleet

	monitoring *monitoring.Servers
	// name begins the names of the logs and profiles that are kept.
	name    string
	dir     string
	cluster *cluster.Cluster
	// webhookConfiguration names the MutatingWebhookConfiguration.
	webhookConfiguration string
	// fail ends the case's context with a cause.
	fail    context.CancelCauseFunc
	started []*process
}

// onTestbed runs a case on a new cluster with this many workloads, and then removes all that it started.
func (b *bench) onTestbed(ctx context.Context, name string, size int, kinds []kind, play func(context.Context, *testbed)) {
	s := &testbed{bench: b, name: name, fleet: &fleet{}}
	s.monitoring = monitoring.Start(s.usage, s.serveQuery, meshMetric)
	defer s.monitoring.Stop()
	for _, k := range kinds {
		s.mix = append(s.mix, b.profiles.of(k))
	}
	s.add(size)
	b.say("%s: starting a cluster of %d workloads in %d namespaces, on %d nodes", name, size, s.namespaces(), s.nodes)

	s.dir = must.Get(os.MkdirTemp("", "trimtab-fleet-"))
	defer func() { b.err = errors.Join(b.err, os.RemoveAll(s.dir)) }()
	s.cluster = must.Get(cluster.Start(cluster.Options{APIServerFlags: auditFlags(s.dir)}))
	defer func() { b.err = errors.Join(b.err, s.cluster.Stop()) }()
	s.api = s.cluster.Client
	s.etcd = must.Get(clientv3.New(clientv3.Config{Endpoints: []string{s.cluster.EtcdURL()}, Logger: zap.NewNop()}))
	defer s.etcd.Close()

	var following sync.WaitGroup
	ctx, s.fail = context.WithCancelCause(ctx)
	defer func() {
		s.fail(nil)
		following.Wait()
		for _, c := range s.started {
			c.Kill()
		}
	}()
	if err := must.Catch(func() {
		must.Do(s.monitoring.Register(ctx, s.api, waitTimeout))
		s.populate(ctx)
		following.Go(func() { s.fail(s.follow(ctx)) })
		play(ctx, s)
	}); err != nil {
		// A crash or an interrupt says more than the step that it cut short.
		must.Do(cmp.Or(context.Cause(ctx), err))
	}
}

// write makes a file that goes with the testbed, and returns its path.
func (s *testbed) write(name string, text []byte) string {
	path := filepath.Join(s.dir, name)
	must.Do(os.WriteFile(path, text, 0o600))
	return path
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}

// within says whether something came to hold before the limit.
func within(ctx context.Context, limit, period time.Duration, holds func() bool) bool {
	err := wait.PollUntilContextTimeout(ctx, period, limit, true, func(context.Context) (bool, error) { return holds(), nil })
	must.Do(context.Cause(ctx))
	return err == nil
}

// awaitAll waits until something holds of every member.
func (f *fleet) awaitAll(ctx context.Context, what string, holds func(*member) bool) {
	if !within(ctx, waitTimeout, pollPeriod, func() bool { return f.countOf(holds) == len(f.members) }) {
		must.Do(fmt.Errorf("after %v, only %d of %d workloads %s", waitTimeout, f.countOf(holds), len(f.members), what))
	}
}

const (
	trimtabUser = "system:serviceaccount:" + controller.DefaultNamespace + ":trimtab"
	managerUser = "system:kube-controller-manager"
)

// A subject is a column of the report.
type subject int

const (
	trimtab subject = iota
	hpaRaised
	hpaDefault
	subjects
)

func (e subject) String() string { return [...]string{"trimtab", "hpa-raised", "hpa-default"}[e] }

// raisedFlags take the HPA's own limits out of its way. Their defaults are 5, 20 and 30.
var raisedFlags = []string{"--concurrent-horizontal-pod-autoscaler-syncs=100", "--kube-api-qps=5000", "--kube-api-burst=10000"}

// A process is a running autoscaler.
type process struct {
	*cluster.Process

	pid     int
	started time.Time
	// Only Trimtab has these addresses.
	metrics, profiles, probes, webhook string
	// decidedIn and readyIn are the seconds from a first start until every policy was decided, and said so in its status.
	decidedIn, readyIn float64
	// stopWatching makes the process's end no failure.
	stopWatching context.CancelFunc
}

func (s *testbed) start(ctx context.Context, who subject, cmd *exec.Cmd) *process {
	// What the process leaves in its temporary folder goes with the testbed.
	cmd.Env = append(cmd.Env, "TMPDIR="+s.dir, "HOME="+s.dir)
	log := filepath.Join(s.out, fmt.Sprintf("%s-%v-%d.log", s.name, who, len(s.started)+1))
	must.Do(os.WriteFile(log, nil, 0o600))
	started := must.Get(cluster.StartProcess(cmd, log))
	c := &process{Process: started, pid: cmd.Process.Pid, started: time.Now()}
	s.started = append(s.started, c)
	ctx, c.stopWatching = context.WithCancel(ctx)
	go func() {
		for pause(ctx, time.Second) == nil {
			if err := started.Err(); err != nil && ctx.Err() == nil {
				s.fail(err)
			}
		}
	}()
	return c
}

func (c *process) kill() {
	c.stopWatching()
	c.Kill()
}

const trimtabConfig = `apiVersion: config.trimtab.dev/v1alpha1
kind: Configuration
prometheus:
  servers: [{name: main, url: %q, namespaces: ["*"]}]
`

// installTrimtab gives the controller its permissions and its webhook, and has it select every workload.
func (s *testbed) installTrimtab(ctx context.Context) {
	createNamespace(ctx, s.api, controller.DefaultNamespace)
	for _, file := range must.Get(filepath.Glob(cluster.Path("config", "rbac", "*.yaml"))) {
		if filepath.Base(file) != "kustomization.yaml" {
			apply(ctx, s.api, must.Get(os.ReadFile(file)))
		}
	}
	s.installWebhook(ctx)
	s.addClusterPolicies(ctx)
}

func (s *testbed) kubeconfigOf(user string, groups ...string) string {
	return s.write(fmt.Sprint("kubeconfig-", len(s.started)), must.Get(s.cluster.KubeconfigOf(user, groups...)))
}

func (s *testbed) startTrimtab(ctx context.Context, flags ...string) *process {
	config := s.write("config.yaml", fmt.Appendf(nil, trimtabConfig, s.monitoring.PrometheusURL()))
	metrics, profiles, probes := must.Get(cluster.FreeAddress()), must.Get(cluster.FreeAddress()), must.Get(cluster.FreeAddress())
	webhook := must.Get(cluster.FreeAddress())
	cmd := exec.Command(s.program, append([]string{
		"controller", "--leader-elect", "--config", config, "--metrics-address", metrics, "--profile-address", profiles, "--health-address", probes,
		"--webhook-address", webhook, "--webhook-host", cluster.WebhookHost, "--webhook-configuration", s.webhookConfiguration,
	}, flags...)...)
	cmd.Env = []string{"KUBECONFIG=" + s.kubeconfigOf(trimtabUser, "system:serviceaccounts", "system:serviceaccounts:"+controller.DefaultNamespace)}
	c := s.start(ctx, trimtab, cmd)
	c.metrics, c.profiles, c.probes, c.webhook = metrics, profiles, probes, webhook
	return c
}

// startHPA runs the controller manager as an administrator, whom the API server never throttles.
func (s *testbed) startHPA(ctx context.Context, who subject) *process {
	s.say("%s: starting %v", s.name, who)
	s.webhook.Store(nil)
	manager, kubeconfig := must.Get(cluster.FindTool("kube-controller-manager")), s.kubeconfigOf(managerUser, "system:masters")
	cmd := exec.Command(manager, "--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0", "--controllers=horizontal-pod-autoscaler-controller")
	if who == hpaRaised {
		cmd.Args = append(cmd.Args, raisedFlags...)
	}
	return s.start(ctx, who, cmd)
}

// runTrimtab installs and starts the controller, and waits until every policy says that it is at work.
func (s *testbed) runTrimtab(ctx context.Context, flags ...string) *process {
	s.installTrimtab(ctx)
	s.say("%s: starting Trimtab on %d pods", s.name, s.podCount())
	c := s.startTrimtab(ctx, flags...)
	s.routeWebhook(ctx, c)
	_, c.decidedIn = s.awaitFirstDecisions(ctx, c, c.started, "start")
	s.awaitAll(ctx, "have a policy that is ready", func(m *member) bool { return m.ready })
	c.readyIn = time.Since(c.started).Seconds()
	cpu, _ := c.spent()
	s.say("%s: every policy was decided in %s and ready in %s, for %.1f CPU-seconds; writes: %s",
		s.name, seconds(c.decidedIn), seconds(c.readyIn), cpu, byResource(s.writesBetween(c.started, time.Now())))
	return c
}

// awaitFirstDecisions returns the seconds from a time until the controller's first decision, and until it has decided every policy.
func (s *testbed) awaitFirstDecisions(ctx context.Context, c *process, since time.Time, profile string) (first, last float64) {
	must.Do(cluster.Poll(ctx, waitTimeout, func() error { return must.Catch(func() { c.evaluations(ctx) }) }))
	// Nothing waits for this profile. It must end before the next one starts, and is lost if the controller is killed first.
	s.profileCPU(ctx, c, profile, 2*interval)
	for first = never; time.Since(since) < waitTimeout; {
		seen := c.evaluations(ctx)
		left := len(s.members) - seen.policies()
		if seen.decisions > 0 {
			first = min(first, time.Since(since).Seconds())
		}
		if left <= 0 {
			return first, time.Since(since).Seconds()
		}
		// A scrape of thousands of policies is itself a load, so there are few while the end is far off.
		wait := 2 * pollPeriod
		if seen.decisions > 0 {
			wait += time.Duration(left) * time.Millisecond
		}
		must.Do(pause(ctx, wait))
	}
	return first, never
}

// awaitQuiet lets the writes of a start drain: it waits until five seconds have had only routine
// ones, or for two intervals. A controller that never falls quiet is measured as it is.
func (s *testbed) awaitQuiet(ctx context.Context) {
	const lull = 5 * time.Second
	for range 2 * interval / lull {
		from := time.Now()
		must.Do(pause(ctx, lull))
		if !slices.ContainsFunc(s.writesBetween(from, time.Now()), func(w write) bool { return !w.routine() }) {
			return
		}
	}
}

// awaitRound waits until the HPA has read every workload's usage.
func (s *testbed) awaitRound(ctx context.Context, c *process) {
	s.awaitAll(ctx, "have had their usage read", func(m *member) bool { return m.read.last.After(c.started) })
}
