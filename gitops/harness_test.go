package gitops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/gitserver"
)

const (
	mi       = 1 << 20
	day      = 24 * time.Hour
	fileName = "apps/web.yaml"
)

func manifest(replicas int, cpu, memory string) string {
	return fmt.Sprintf(`# The shop's front.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: %d
  template:
    spec:
      containers:
      - name: app
        image: web:1
        resources:
          requests:
            cpu: %s # measured in 2019
            memory: %s
          limits:
            memory: %[3]s
`, replicas, cpu, memory)
}

var seed = map[string]string{fileName: manifest(2, "500m", "256Mi"), "README.md": "Shop\n"}

// hostsUnderTest are replaced by a real Gitea under the e2e build tag.
var hostsUnderTest = map[string]func(*testing.T) *gitserver.Repo{
	"GitHub": func(t *testing.T) *gitserver.Repo { return gitserver.NewLocal(t, v1alpha1.ProviderGitHub, seed).Repo },
	"GitLab": func(t *testing.T) *gitserver.Repo { return gitserver.NewLocal(t, v1alpha1.ProviderGitLab, seed).Repo },
}

func onEveryHost(t *testing.T, test func(*harness)) {
	t.Helper()
	t.Parallel()
	for name, newRepo := range hostsUnderTest {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newHarness(t, newRepo(t)))
		})
	}
}

// onOneHost is for behaviour that no host's API has a part in.
func onOneHost(t *testing.T, test func(*harness)) {
	t.Helper()
	s, _ := onLocal(t, v1alpha1.ProviderGitLab)
	test(s)
}

func onLocal(t *testing.T, provider v1alpha1.GitProvider) (*harness, *gitserver.Local) {
	t.Helper()
	t.Parallel()
	local := gitserver.NewLocal(t, provider, seed)
	return newHarness(t, local.Repo), local
}

// secretStore holds Secrets by name. Reading them from a real API server is tested with the controller.
type secretStore struct {
	client.Reader
	mu   sync.Mutex
	data map[string]map[string]string
}

func (v *secretStore) put(name string, data map[string]string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.data[name] = maps.Clone(data)
}

func (v *secretStore) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	secret, ok := into.(*corev1.Secret)
	if !ok || v.data[key.Name] == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "secrets"}, key.Name)
	}
	secret.Labels, secret.Data = map[string]string{secrets.Label: "true"}, map[string][]byte{}
	for name, value := range v.data[key.Name] {
		secret.Data[name] = []byte(value)
	}
	return nil
}

// harness plays the scaling loop for one policy in Propose mode, whose workload runs 2 × 500m/256Mi.
type harness struct {
	testing.TB
	repo        *gitserver.Repo
	clock       *clocktesting.FakePassiveClock
	secretStore *secretStore
	limits      settings.GitOps
	in          Input
	report      Report
	git         *Proposer
	stopGit     func()
}

func newHarness(t testing.TB, repo *gitserver.Repo) *harness {
	t.Helper()
	s := &harness{TB: t, repo: repo, clock: clocktesting.NewFakePassiveClock(time.Now()), limits: settings.Default().GitOps}
	s.limits.AllowedHosts = []string{"*"}
	s.limits.PollInterval = model.Duration(400 * time.Millisecond)
	if repo.Provider == v1alpha1.ProviderGitea {
		// It writes to its database at every call.
		s.limits.PollInterval *= 5
	}
	s.secretStore = &secretStore{data: map[string]map[string]string{"git": {"token": repo.Token + "\n", "ca.crt": repo.CA}}}
	s.in = Input{
		Policy: &v1alpha1.ScalingPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Generation: 1}, Spec: v1alpha1.ScalingPolicySpec{
			TargetRef: v1alpha1.TargetRef{Name: "web"}, Mode: v1alpha1.ModePropose,
			GitOps: &v1alpha1.GitOps{Repository: repo.URL, Provider: repo.Provider, SecretRef: &v1alpha1.GitSecretRef{Name: "git"}},
		}},
		Target: &workload.Workload{Replicas: 2, Object: workload.Object{
			GVK: schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		}},
		Observation: &optimizer.Observation{Price: optimizer.Price{CPUHour: 0.04, GiBHour: 0.004}},
	}
	s.runs(0.5, 256)
	s.decide(0.5, 256)
	return s
}

// beside is another policy under the same Proposer.
func (s *harness) beside(name string, repo *gitserver.Repo) *harness {
	s.sync()
	other := newHarness(s.TB, repo)
	other.git, other.clock, other.secretStore = s.git, s.clock, s.secretStore
	other.in.Policy.Name, other.spec().SecretRef.Name = name, name
	s.secretStore.put(name, map[string]string{"token": repo.Token, "ca.crt": repo.CA})
	return other
}

func (s *harness) spec() *v1alpha1.GitOps { return s.in.Policy.Spec.GitOps }

func sized(cores float64, mebibytes int64) []optimizer.Container {
	return []optimizer.Container{{Name: "app", Request: optimizer.Resources{CPU: cores, Memory: mebibytes * mi}, Limit: optimizer.Resources{Memory: mebibytes * mi}}}
}

// runs sets the workload's template.
func (s *harness) runs(cores float64, mebibytes int64) {
	s.in.Observation.Containers = sized(cores, mebibytes)
	c := s.in.Observation.Containers[0]
	s.in.Target.Template.Spec.Containers = []corev1.Container{{Name: c.Name, Resources: corev1.ResourceRequirements{Requests: workload.Quantities(c.Request), Limits: workload.Quantities(c.Limit)}}}
}

func (s *harness) decide(cores float64, mebibytes int64) {
	size := sized(cores, mebibytes)
	s.in.Decision = &optimizer.Decision{
		Replicas: 2, Containers: size, Reason: v1alpha1.ReasonSteady, Goal: optimizer.Shape{Replicas: 2, Containers: size},
		Lasting: &optimizer.Lasting{Containers: size, Informed: true, Evidence: 2 * day},
	}
}

// decideUntilSettled has the Decisions say one size for as long as it takes to count as settled.
func (s *harness) decideUntilSettled(cores float64, mebibytes int64) {
	s.decide(cores, mebibytes)
	s.skip(0)
	s.skip(20 * time.Minute)
	s.skip(3 * time.Hour)
}

func (s *harness) killedForMemory(cores float64, mebibytes int64) {
	s.decide(cores, mebibytes)
	s.in.Decision.Reason = v1alpha1.ReasonOOMKilled
	s.sync()
}

func (s *harness) skip(d time.Duration) {
	s.clock.SetTime(s.clock.Now().Add(d))
	s.sync()
}

// sync is one pass of the loop, which starts the Proposer if need be, and stores the status.
func (s *harness) sync() {
	if s.git == nil {
		ctx, cancel := context.WithCancel(context.Background())
		git := NewProposer(ctx, s.limits, secrets.NewReader(s.secretStore), s.clock, func(types.NamespacedName) {})
		s.git, s.stopGit = git, func() { cancel(); git.Wait() }
		s.Cleanup(s.stopGit)
	}
	s.report = s.git.Sync(s.in)
	stored, err := json.Marshal(s.report.Status)
	s.in.Policy.Status = v1alpha1.ScalingPolicyStatus{ObservedGeneration: s.in.Policy.Generation}
	s.must(errors.Join(err, json.Unmarshal(stored, &s.in.Policy.Status.GitOps)))
}

// restart keeps only the status.
func (s *harness) restart() {
	s.stopGit()
	s.git = nil
}

func (s *harness) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *harness) eventually(check func() error) {
	s.Helper()
	cluster.Eventually(s, func() error {
		s.sync()
		if err := check(); err != nil {
			return fmt.Errorf("%w; the conditions are %+v and %+v", err, s.report.Healthy, s.report.Current)
		}
		return nil
	})
}

// expect waits for a reason of either condition, and checks its message.
func (s *harness) expect(reason v1alpha1.Reason, texts ...string) {
	s.Helper()
	s.eventually(func() error {
		for _, found := range []Finding{s.report.Current, s.report.Healthy} {
			if found.Reason == reason {
				return says(found.Message, texts...)
			}
		}
		return fmt.Errorf("want %s", reason)
	})
}

func says(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("want %q in:\n%s", part, text)
		}
	}
	return nil
}

func same[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// expectRequest waits until the status shows the latest of so many requests in a state and with a size.
func (s *harness) expectRequest(count int, state v1alpha1.PullRequestState, size string) gitserver.Request {
	s.Helper()
	var all []gitserver.Request
	s.eventually(func() error {
		shown := s.report.Status.PullRequest
		if shown == nil || shown.State != state || statedValues(shown.Proposed).text() != size {
			return fmt.Errorf("want a request that is %s with %s, in %+v", state, size, shown)
		}
		all = s.repo.Requests()
		if len(all) != count {
			return fmt.Errorf("want %d requests, in %+v", count, all)
		}
		return errors.Join(same("the number", shown.Number, all[count-1].Number), same("open", all[count-1].Open, state == v1alpha1.PullRequestOpen))
	})
	return all[count-1]
}

// propose gets the first request opened, for 300m.
func (s *harness) propose() gitserver.Request {
	s.Helper()
	s.decideUntilSettled(0.3, 256)
	return s.expectRequest(1, v1alpha1.PullRequestOpen, "300m/-")
}

func (s *harness) expectFile(branch, want string) {
	s.Helper()
	s.must(same("the file on "+branch, s.repo.File(branch, fileName), want))
}

// expectNoWrites fails if anything is written to the host while it is polled a few times.
func (s *harness) expectNoWrites() {
	s.Helper()
	writes, polls := len(s.repo.Writes()), s.repo.Polls()
	s.eventually(func() error { return same("polled again", s.repo.Polls() >= polls+3, true) })
	if made := s.repo.Writes()[writes:]; len(made) > 0 {
		s.Fatalf("nothing called for a write, but got %q", made)
	}
}
