package main

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/cli"
	"github.com/trimtab-autoscaler/trimtab/internal/report/explain"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/savings"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

func isLive(e *explain.Explanation) error { return expect("live", e.Live, true) }

func accountsForBoth(r *savings.Report) error {
	return expect("live, with usage", r.Live && r.Total.Used != nil && r.Workloads[0].MeasuredHours > 0, true)
}

func (s site) policy(namespace, name string) *v1alpha1.ScalingPolicy {
	policy := &v1alpha1.ScalingPolicy{}
	s.must(s.Client.Get(s.Context(), client.ObjectKey{Namespace: namespace, Name: name}, policy))
	return policy
}

func (s site) asker(user string) inquiry.Asker {
	config, _ := s.User(s, user)
	c, err := client.New(config, client.Options{Scheme: cluster.Scheme()})
	s.must(err)
	return inquiry.Asker{Client: c, Wait: time.Minute}
}

func TestLiveFiguresGoOnlyToThoseWhoMayGetThePolicy(t *testing.T) {
	s := newSite(t)
	s.sample()
	s.startController()
	await(s, accountsForBoth, s.Kubeconfig, "report", "-A")
	web, vault := s.policy("shop", "web"), s.policy("bank", "vault")

	// Ann has a client certificate and the shop's web alone. The robot has a token and the whole shop.
	_, ann := s.User(t, "ann")
	robot := s.withToken("robot")
	await(s, isLive, ann, "explain", "web", "-n", "shop")
	await(s, isLive, robot, "explain", "web")
	r := await(s, func(r *savings.Report) error { return expect("live", r.Live, true) }, robot, "report")
	s.must(errors.Join(expect("workloads", len(r.Workloads), 1), expect("nodes", r.Nodes, nil)))
	s.mustSay(strings.Join(r.Warnings, "\n"), "Nodes are left out", "The totals lack any ScalingJobs", "forbidden")

	_, bob := s.User(t, "bob")
	for _, r := range []result{s.trimtab(bob, "explain", "web", "-n", "shop"), s.trimtab(robot, "explain", "vault", "-n", "bank"), s.trimtab(robot, "report", "-A")} {
		if r.status != 1 || r.stdout != "" || !strings.Contains(r.stderr, "forbidden") {
			t.Errorf("a caller without the right got %+v", r)
		}
	}

	// Knowing the UID, as someone does whose right was taken away, is not enough.
	totals := func(user, namespace, name string, uids ...types.UID) (*inquiry.Answer, error) {
		return s.asker(user).Ask(t.Context(), v1alpha1.ScalingInquirySpec{Topic: v1alpha1.TopicTotals, PolicyNamespace: namespace, PolicyName: name}, uids...)
	}
	for _, q := range [][3]string{{"stranger", "shop", "web"}, {"bob", "shop", "web"}, {"bob", "", ""}, {"ann", "shop", ""}, {"ann", "", "web"}} {
		if answer, err := totals(q[0], q[1], q[2], web.UID); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "trimtab-inquiries") {
			t.Errorf("%q: got %+v and %v, want a refusal by the admission policy", q, answer, err)
		}
	}
	answer, err := totals("bob", "bank", "", web.UID, vault.UID)
	s.must(err)
	if len(answer.Ledgers) != 1 || answer.Ledgers[vault.UID] == nil {
		t.Errorf("an inquiry about the bank gave %v, want the vault's account alone", answer.Ledgers)
	}
	// Nor is an admitted inquiry enough without the UID.
	answer, err = totals("bob", "bank", "", "guessed")
	if err != nil || len(answer.Ledgers) > 0 {
		t.Errorf("an inquiry without the UID gave %+v and %v", answer, err)
	}
	if err := s.asker("bob").Client.List(t.Context(), &v1alpha1.ScalingInquiryList{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing others' inquiries gave %v", err)
	}
	s.must(expect("inquiries left", s.kubectl("get", "scalinginquiries", "-o", "name"), ""))
}

func TestTwoControllersExplainRecordAndThenLeaveTheirCheckpoints(t *testing.T) {
	s := newSite(t)
	sampled := s.sample()
	stops := []func(){s.startController(), s.startController()}
	e := await(s, func(e *explain.Explanation) error {
		return expect("live, with usage", e.Live && e.Signals[0].Known && len(e.Conditions) > 0, true)
	}, s.Kubeconfig, "explain", "web", "-n", "shop")
	if cpu := e.Signals[0]; *cpu.Value != 0.2 || math.Abs(*cpu.AgeSeconds-e.Time.Sub(sampled).Seconds()) > 0.01 {
		t.Errorf("CPU is %v cores and %v s old, want 0.2 and the sample's age", *cpu.Value, *cpu.AgeSeconds)
	}
	text := s.trimtab(s.Kubeconfig, "explain", "web", "-n", "shop").stdout
	s.mustSay(text, "Stay at 2 × 500m/1024Mi", "Why nothing changes", "spec.replicas.min", "cpu 200m", "Recent decisions")
	s.must(expect("colour in a pipe", strings.Contains(text, "\x1b"), false))
	s.checkRecording()

	r := await(s, accountsForBoth, s.Kubeconfig, "report", "-A")
	s.checkReport(r)
	for _, stop := range stops {
		stop()
	}

	text = s.trimtab(s.Kubeconfig, "explain", "web", "-n", "shop", "--wait=200ms").stdout
	s.mustSay(text, "Not live: the controller did not answer within 200ms", "Recommendation, last changed", "recommended 2 × 500m/1024Mi", "cpu 200m", "Recent events")
	stored := await(s, func(*savings.Report) error { return nil }, s.Kubeconfig, "report", "-A", "--wait=200ms")
	s.checkReport(stored)
	s.must(errors.Join(expect("live", stored.Live, false), expect("origin", stored.Workloads[1].Origin, savings.FromCheckpoint)))
	s.mustSay(strings.Join(stored.Warnings, " "), "Not live", "2 workloads come from checkpoints")
	s.mustSay(s.trimtab(s.withToken("robot"), "report", "--wait=0").stdout, "The totals do not include 1 workload", "forbidden")
}

func (s site) checkRecording() {
	folder := filepath.Join(s.TempDir(), "the incident")
	// Either controller may be the one to answer, and one of them may have yet to decide.
	var r result
	cluster.Eventually(s, func() error {
		r = s.trimtab(s.Kubeconfig, "explain", "web", "-n", "shop", "--record", folder)
		return expect(r.stderr, r.status, 0)
	})
	file := func(name string) string { return filepath.Join(folder, "1", name) }
	s.mustSay(r.stdout, "trimtab replay --policy '"+file("policy.yaml")+"' --state")
	observations, err1 := os.ReadFile(file("observations.jsonl"))
	decisions, err2 := os.ReadFile(file("decisions.jsonl"))
	s.must(errors.Join(err1, err2))
	var out bytes.Buffer
	status := cli.Run(s.Context(), "trimtab", []string{"replay", "--policy", file("policy.yaml"), "--state", file("state.txt")}, bytes.NewReader(observations), &out, &out)
	if status != 0 || len(decisions) == 0 || out.String() != string(decisions) {
		s.Errorf("replay ended with %d and gave\n%s\nbut the controller decided\n%s", status, &out, decisions)
	}
}

// checkReport goes by the default prices, at which a pod of 500m and 1Gi costs 0.0213 an hour.
func (s site) checkReport(r *savings.Report) {
	s.Helper()
	near := func(what string, got, want float64) error {
		return expect(what, math.Round(got*1e3), math.Round(want*1e3))
	}
	vault, nodes := r.Workloads[0], r.Nodes.Total
	s.must(errors.Join(
		near("the total cost", *r.Total.CostPerMonth, 3*0.0213*730),
		expect("a recommendation is saved", vault.Saved != nil || vault.SavedPerMonth != nil, false),
		expect("unknown usage", vault.Used, nil),
		near("cores requested on the nodes", nodes.Requested.CPU, 1.5),
		near("the node's cost", nodes.CostPerMonth, (4*0.0336+16*0.0045)*730),
		near("the cost of idle requests", *nodes.IdlePerMonth, (1*0.0336+2*0.0045)*730),
	))
}
