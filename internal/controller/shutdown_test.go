package controller

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/checkpoint"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/status"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestAWriteThatShutdownCutsOffIsNotReportedAsFailed(t *testing.T) {
	s := newScene(t)
	s.options.saveWhileScaling = time.Millisecond
	s.hold()
	s.run(web, "")
	s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonApplying)

	hangs := s.stall(nil, func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/")
	})
	s.want(3, 0.1)
	s.eventually(func() error { return expect("the write hangs", hangs.Load(), true) })
	s.stop()

	stored := s.policy("web").Status
	ready := meta.FindStatusCondition(stored.Conditions, string(v1alpha1.ConditionReady))
	s.must(expect("Ready, which says "+ready.Message, ready.Reason, string(v1alpha1.ReasonApplying)))
	s.must(expect("the reason is a failed write", stored.Reason == v1alpha1.ReasonWriteFailed, false))
}

func TestASizeAppliedJustBeforeShutdownIsRecorded(t *testing.T) {
	s := newScene(t)
	s.options.saveWhileScaling = time.Millisecond
	// The pass has written the size to the Deployment by the time it turns to the pods.
	hangs := s.stall(nil, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/resize") })
	s.want(2, 0.25)
	s.run(web, "resize: InPlace")
	s.eventually(func() error { return expect("the resize hangs", hangs.Load(), true) })
	s.stop()

	applied := s.policy("web").Status.Applied
	s.must(expect("a size is recorded", applied != nil, true))
	s.must(expect("the recorded size", status.SizeText(applied.Containers), "250m/64Mi"))
}

func TestNothingIsDecidedOnAReadingThatShutdownMayHaveCutOff(t *testing.T) {
	t.Parallel()
	for _, stopped := range []bool{false, true} {
		lifetime, stop := context.WithCancel(t.Context())
		if stopped {
			stop()
		}
		r := &reconciler{lifetime: lifetime, gate: writequeue.NewGate(0, nil), backlog: &writequeue.Backlog{}, inFlight: actuator.NewInFlight(1, 1, 0)}
		r.setDefaults()
		r.checkpoints = &checkpoint.Store{Client: noCheckpoints{}}
		p := &pass{reconciler: r}
		p.Now, p.Policy, p.Target = time.Now(), &v1alpha1.ScalingPolicy{}, &workload.Workload{}
		p.session = r.newSession(p.Policy, &leaderTerm{})
		p.reading = &reading{of: actuator.FingerprintOf(p.Target)}
		p.reading.done = make(chan struct{})
		close(p.reading.done)

		err := p.evaluate(t.Context(), p.state.Observe(p.Now, p.Policy, &p.Policy.Status, &p.Authority, p.Target))
		stop()
		if decided := p.state.Latest() != nil; err != nil || decided == stopped {
			t.Errorf("stopped: %t; decided: %t; error: %v", stopped, decided, err)
		}
	}
}

// noCheckpoints is an API server that does not answer.
type noCheckpoints struct{ client.Client }

func (noCheckpoints) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return context.DeadlineExceeded
}

func TestAHangingPassDoesNotKeepItsCheckpointFromBeingSaved(t *testing.T) {
	s := newScene(t)
	s.storeCheckpoint((&optimizer.State{}).Save())
	s.hold()
	s.run(web, "")
	s.evaluations(1)
	before := s.checkpoint().State
	hangs := s.stall(nil, func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/")
	})
	s.want(3, 0.1)
	s.eventually(func() error { return expect("the write hangs", hangs.Load(), true) })
	s.stop()
	s.must(expect("the checkpoint was saved", s.checkpoint().State != before, true))
}
