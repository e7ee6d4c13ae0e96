package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// loadOnce restores the checkpoint. Until that has been possible, scaling goes on with a careful state. It returns
// the stored state if it has just restored that, and no history is to replace it.
func (l *Learner) loadOnce(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, obs *optimizer.Observation) (restored string) {
	// Only passes set learned and loaded, so a pass reads them without the lock.
	if l.learned != nil && l.learned.loaded {
		return ""
	}
	var stored v1alpha1.ScalingCheckpoint
	err := l.store.Client.Get(ctx, scalingjob.CheckpointKey(policy), &stored)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.learned == nil {
		l.learned = &learned{identity: identityOf(policy), state: carefulState(), saveAt: nextSave(now)}
	}
	m := l.learned
	if client.IgnoreNotFound(err) != nil {
		m.outage = problem(v1alpha1.ReasonCheckpointUnavailable, "The checkpoint cannot be read, so nothing is scaled down for now: %v", err)
		return ""
	}
	m.loaded, m.writable, m.outage = true, true, conflict.Finding{}
	if err != nil || !workload.SameTarget(stored.TargetRef, policy.Spec.TargetRef) {
		m.state, m.history, m.ledger = &optimizer.State{}, &historyWait{start: startNew}, &ledger.Ledger{}
	} else {
		m.restoreAccount(stored.Account, l.log)
		m.restoreState(&stored)
		if m.damage.Reason == "" && m.history == nil {
			restored = stored.State
		}
	}
	if scalingjob.IsView(policy.Name) {
		m.history = nil // Prometheus does not say which past pods were its Jobs'.
	}
	// Even with no checkpoint, an earlier controller may have seen what this one has not.
	obs.Resumed = m.history == nil || policy.Status.Recommendation != nil
	return restored
}

func identityOf(policy *v1alpha1.ScalingPolicy) v1alpha1.ScalingCheckpoint {
	return v1alpha1.ScalingCheckpoint{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ScalingCheckpoint"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: policy.Namespace, Name: scalingjob.CheckpointKey(policy).Name, OwnerReferences: []metav1.OwnerReference{scalingjob.Owner(policy)},
		},
		TargetRef: policy.Spec.TargetRef,
	}
}

// carefulState has learned nothing, and shrinks nothing until it has.
func carefulState() *optimizer.State {
	state, _ := optimizer.Restore("") // It fails, and gives just that.
	return state
}

func (m *learned) restoreState(stored *v1alpha1.ScalingCheckpoint) {
	var err error
	m.state, err = optimizer.Restore(stored.State)
	start := startCareful
	switch {
	case errors.Is(err, optimizer.ErrNewerCheckpoint):
		m.writable = false
		m.damage = problem(v1alpha1.ReasonCheckpointNewer,
			"A newer Trimtab release wrote the checkpoint. It is not overwritten, so what Trimtab learns now is not saved. Upgrade Trimtab, or run: kubectl -n %s delete scalingcheckpoint %s",
			stored.Namespace, stored.Name)
	case err != nil:
		m.damage = problem(v1alpha1.ReasonCheckpointDamaged, "Trimtab is learning the workload again, and does not scale down until then: %v", err)
	default:
		start = historyStart(stored.Annotations[awaitsHistoryAnnotation])
	}
	if start != "" {
		m.history = &historyWait{start: start}
	}
}

// restoreAccount starts a damaged account afresh. Scaling does not depend on it, so it raises no condition.
func (m *learned) restoreAccount(stored []byte, log logr.Logger) {
	var err error
	m.ledger, err = ledger.Load(stored)
	if errors.Is(err, ledger.ErrNewer) {
		m.ledger, m.newerAccount = nil, stored
	}
	if err != nil {
		log.Error(err, "The report will not have this policy's earlier totals")
	}
}

func problem(reason v1alpha1.Reason, format string, args ...any) conflict.Finding {
	return conflict.Finding{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
