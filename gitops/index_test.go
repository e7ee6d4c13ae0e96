package gitops

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/gitserver"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/monorepo"
)

func TestAnIndexIsKeptForOneCommitWhileThereIsRoom(t *testing.T) {
	const room = 1 << 20
	kept, now := keptIndex{room: semaphore.NewWeighted(room)}, time.Now()
	first, second := &fstest.MapFS{fileName: {Data: []byte(seed[fileName])}}, &fstest.MapFS{}
	var last *manifests.Index
	reuses := func(files fs.FS, at time.Time) (reused bool) {
		kept.use(files, at, func(index *manifests.Index) {
			_, _ = index.Read(v1alpha1.GitLocation{}, manifests.Target{Name: "web"}) // It fills the index even if it finds nothing.
			reused, last = index == last, index
		})
		return reused
	}
	if reuses(first, now) || !reuses(first, now.Add(retryFailures)) {
		t.Error("the same files do not get the same index")
	}
	if reuses(first, now.Add(retryFailures+time.Second)) || reuses(second, now) {
		t.Error("an old index, or that of other files, is used")
	}
	kept.drop()
	if !kept.room.TryAcquire(room) {
		t.Fatal("a dropped index still takes room")
	}
	reuses(first, now)
	if reuses(first, now) {
		t.Error("an index is kept with no room for it")
	}
}

func TestPoliciesThatShareAnIndexEachSeeANewCommit(t *testing.T) {
	t.Parallel()
	const policies = 3
	files := monorepo.Plain.Files(policies)
	repo := gitserver.NewLocal(t, v1alpha1.ProviderGitLab, files).Repo
	all := newFleet(t, repo, monorepo.Plain, policies)
	all.expect(v1alpha1.ReasonGitMatches)
	repo.Checkout("main")
	repo.Git("mv", "apps", "services")
	repo.Push("main", nil)
	all.settleOnLessCPU()
	all.expect(v1alpha1.ReasonPullRequestOpen)
	for i, s := range all {
		name := monorepo.Service(i) + "/prod/deployment.yaml"
		s.must(same(name, repo.File(branchOf(s.in.Policy), "services/"+name), strings.Replace(files["apps/"+name], "500m", "300m", 1)))
	}
}
