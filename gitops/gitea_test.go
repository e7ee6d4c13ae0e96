//go:build e2e

package gitops

import (
	"os"
	"sync"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/gitserver"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/monorepo"
)

var (
	giteaStarted sync.Once
	gitea        *gitserver.Gitea
)

func TestMain(m *testing.M) {
	hostsUnderTest = map[string]func(*testing.T) *gitserver.Repo{"Gitea": newGiteaRepo}
	status := m.Run()
	if gitea != nil {
		gitea.Stop()
	}
	os.Exit(status)
}

func newGiteaRepo(t *testing.T) *gitserver.Repo { return startedGitea(t).NewRepo(t, seed) }

func startedGitea(t *testing.T) *gitserver.Gitea {
	giteaStarted.Do(func() { gitea = gitserver.StartGitea(t) })
	if gitea == nil {
		t.Fatal("Gitea did not start")
	}
	return gitea
}

func TestGiteasOwnSSHServer(t *testing.T) {
	onEveryHost(t, func(s *harness) { s.playOverSSH(gitea.DeployKey(s.repo)) })
}

func TestGiteaIsPagedPastOtherPoliciesRequests(t *testing.T) {
	onEveryHost(t, func(s *harness) {
		first := s.propose()
		for count, name := range []string{"second", "third", "fourth"} {
			other := s.beside(name, s.repo)
			other.decideUntilSettled(0.3, 256)
			other.expectRequest(count+2, open, "300m/-")
		}
		for _, stillOpen := range []bool{true, false} {
			s.restart()
			s.in.Policy.Status.GitOps.PullRequest = nil
			if !stillOpen {
				for _, request := range s.repo.Requests() {
					s.repo.SetOpen(request.Number, false)
				}
			}
			s.eventually(func() error { return same("found", s.report.Status.PullRequest != nil, true) })
			s.must(same("the number", s.report.Status.PullRequest.Number, first.Number))
		}
		s.must(same("closed requests were paged", len(s.repo.Calls("page=2&sort=recentupdate")) > 0, true))
	})
}

func TestGiteasRequestsAreListedOnceForAllPolicies(t *testing.T) {
	t.Parallel()
	const policies = 6
	repo := startedGitea(t).NewRepo(t, monorepo.Plain.Files(policies))
	all := newFleet(t, repo, monorepo.Plain, policies)
	all.settleOnLessCPU()
	all.expect(v1alpha1.ReasonPullRequestOpen)
	all[0].stopGit()

	// The list would only be read again if a search took a minute, or a call failed.
	const firstPage = "page=1&state=open"
	before := len(repo.Calls(firstPage))
	all = newFleet(t, repo, monorepo.Plain, policies)
	all.settleOnLessCPU()
	all.expect(v1alpha1.ReasonPullRequestOpen)
	if lists := len(repo.Calls(firstPage)) - before; lists < 1 || lists > policies/2 || len(repo.Requests()) != policies {
		t.Errorf("%d policies listed the requests %d times, and have %d", policies, lists, len(repo.Requests()))
	}
}
