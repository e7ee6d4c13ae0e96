package gitops

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/gitserver"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/monorepo"
)

// fleet is the policies of a monorepo's first services, under one Proposer. None has a spec.gitops.path.
type fleet []*harness

func newFleet(t testing.TB, repo *gitserver.Repo, layout monorepo.Layout, policies int) (all fleet) {
	t.Helper()
	for i := range policies {
		s, name := newHarness(t, repo), monorepo.Service(i)
		s.limits.PollInterval = model.Duration(2 * time.Minute)
		s.in.Policy.Namespace, s.in.Policy.Name, s.in.Policy.Spec.TargetRef.Name = monorepo.Namespace, name, name
		s.in.Target.Namespace, s.in.Target.Name = monorepo.Namespace, name
		s.in.Target.Labels = map[string]string{"app.kubernetes.io/instance": layout.Release(name)}
		if i > 0 {
			s.git, s.clock = all[0].git, all[0].clock
		}
		s.sync()
		all = append(all, s)
	}
	return all
}

// expect waits until every policy has this reason for ConditionGitCurrent.
func (f fleet) expect(reason v1alpha1.Reason) {
	for _, s := range f {
		cluster.EventuallyWithin(s, 10*time.Minute, func() error {
			s.sync()
			if s.report.Healthy.Reason == v1alpha1.ReasonDeclarationUnusable {
				s.Fatal(s.report.Healthy.Message)
			}
			return same(s.in.Policy.Name+": "+s.report.Healthy.Message, s.report.Current.Reason, reason)
		})
	}
}

func (f fleet) settleOnLessCPU() {
	for _, wait := range []time.Duration{0, 20 * time.Minute, 3 * time.Hour} {
		f[0].clock.SetTime(f[0].clock.Now().Add(wait))
		for _, s := range f {
			s.decide(0.3, 256)
			s.sync()
		}
	}
}

// cpuSeconds is the CPU time of this process, and that of its children: Helm's sandboxes and the server's git.
func cpuSeconds(b *testing.B) (own, children float64) {
	b.Helper()
	used := func(who int) float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	return used(syscall.RUSAGE_SELF), used(syscall.RUSAGE_CHILDREN)
}

// BenchmarkPullRequests times a policy for each service of a monorepo: until all have read it, and then from a
// settled size until all their pull requests are open. Run it with -benchtime 1x, since charts are surveyed only once.
func BenchmarkPullRequests(b *testing.B) {
	for _, layout := range monorepo.Layouts {
		for _, services := range []int{30, 300} {
			b.Run(fmt.Sprintf("%s/%d", layout, services), func(b *testing.B) {
				timed := func(phase string, work func()) {
					start := time.Now()
					ownBefore, childrenBefore := cpuSeconds(b)
					work()
					own, children := cpuSeconds(b)
					b.ReportMetric(time.Since(start).Seconds(), phase+"-s")
					b.ReportMetric(own-ownBefore, phase+"-cpu-s")
					b.ReportMetric(children-childrenBefore, phase+"-child-cpu-s")
				}
				for b.Loop() {
					repo := gitserver.NewLocal(b, v1alpha1.ProviderGitLab, layout.Files(services)).Repo
					for range services {
						repo.Git("commit", "--quiet", "--allow-empty", "--message=Release")
					}
					repo.Push("main", map[string]string{"README.md": "Shop\n"})
					var all fleet
					timed("read", func() {
						all = newFleet(b, repo, layout, services)
						all.expect(v1alpha1.ReasonGitMatches)
					})
					timed("open", func() {
						all.settleOnLessCPU()
						all.expect(v1alpha1.ReasonPullRequestOpen)
					})
					all[0].must(same("pull requests", len(repo.Requests()), services))
				}
			})
		}
	}
}
