package clusterpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/process/logging"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
)

// +kubebuilder:rbac:groups=autoscaling.trimtab.dev,resources=clusterscalingpolicies/status,verbs=patch

const (
	// A round writes for at most writingTime, so that a change of a rule, such as leaving Apply mode, soon goes ahead of the rest.
	writingTime = 2 * time.Second
	// roundTimeout frees the Keeper from an API server that does not answer.
	roundTimeout = 30 * time.Second
	// Between rounds the Keeper rests for restFactor times as long as reading and planning took, which bounds them to
	// a twentieth of a core however much changes.
	restFactor, leastRest, mostRest = 20, 100 * time.Millisecond, 2 * time.Second
)

// Options set up a Keeper.
type Options struct {
	// Cluster's cache must hold every namespace.
	Cluster cluster.Cluster
	Gate    *writequeue.Gate
	// MayWatch fails unless the controller may list and watch a resource, such as deployments.apps, across the cluster.
	MayWatch func(ctx context.Context, resource string) error
	// Namespace is the controller's own.
	Namespace      string
	ApplyForbidden bool
	Default        Default
	// Interval is the real time between two rounds while nothing changes. Clock gives the time for the pace.
	Interval time.Duration
	Clock    clock.PassiveClock
	Logger   logr.Logger
}

// Keeper writes the generated policies and the rules' statuses. A cluster must have only one that runs.
type Keeper struct {
	Options

	changed chan struct{}

	// running guards the rest, since one term as leader may begin before the last has wound up.
	running sync.Mutex
	watches map[schema.GroupVersionKind]watch
	memory  *memory
	// busySince is when the writes that are still under way began, or when their progress was last reported.
	busySince time.Time
	lastError string
}

// New makes no request.
func New(options Options) *Keeper {
	return &Keeper{Options: options, changed: make(chan struct{}, 1), watches: map[schema.GroupVersionKind]watch{}}
}

func (k *Keeper) wake() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Run works until ctx ends. It waits for the CRD if the cluster lacks it.
func (k *Keeper) Run(ctx context.Context) {
	k.running.Lock()
	defer k.running.Unlock()
	k.memory = newMemory()
	for ctx.Err() == nil {
		rest := leastRest
		err := panics.Catch(func() error { return k.round(ctx, &rest) })
		k.noteError(ctx, err)
		changed := k.changed
		switch {
		case errors.Is(err, errFilling):
			k.wake()
		case err != nil && !errors.Is(err, errDefault):
			changed = nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(k.Interval):
		}
	}
}

func (k *Keeper) noteError(ctx context.Context, err error) {
	switch {
	case err == nil:
		k.lastError = ""
	case ctx.Err() != nil, errors.Is(err, errFilling), err.Error() == k.lastError:
	case meta.IsNoMatchError(err):
		k.lastError = err.Error()
		k.Logger.Info("ClusterScalingPolicies are served once their CRD is installed")
	default:
		k.lastError = err.Error()
		k.Logger.Error(err, "ClusterScalingPolicies are not kept up to date; trying again")
	}
}

// round reads, plans and writes. It may lengthen the rest that follows.
func (k *Keeper) round(ctx context.Context, rest *time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	started := time.Now()
	if idle, err := k.isIdle(ctx); idle || err != nil {
		*rest = min(max(*rest, restFactor*time.Since(started)), mostRest)
		return err
	}
	v, err := k.read(ctx)
	if err != nil {
		return err
	}
	wrote, defaultErr := k.Default.keep(ctx, k.Cluster.GetClient(), v.rules)
	if wrote {
		k.wake()
		return nil
	}
	if k.memory.noteRules(v.rules) {
		v.refused = nil
	}
	p := newPlan(v)
	writes := k.memory.due(p.writes, k.Interval)
	if len(writes) == 0 {
		*rest, k.busySince = min(max(*rest, restFactor*time.Since(started)), mostRest), time.Time{}
		return errors.Join(defaultErr, k.report(ctx, p))
	}
	// What is soon done is reported only once it is.
	if k.busySince.IsZero() {
		k.busySince = time.Now()
	} else if time.Since(k.busySince) > max(k.Interval, writingTime) {
		k.busySince, err = time.Now(), k.report(ctx, p)
	}
	k.send(ctx, writes)
	k.wake()
	return errors.Join(defaultErr, err)
}

func (k *Keeper) send(ctx context.Context, writes []write) {
	var writers errgroup.Group
	// A workload waits for its policy, so these go before statuses and events.
	writers.SetLimit(k.Gate.Seats())
	for i, started := 0, time.Now(); i < len(writes) && time.Since(started) < writingTime; i++ {
		w := &writes[i]
		writers.Go(func() error {
			return k.Gate.Ahead(ctx, func(ctx context.Context) error {
				return panics.Catch(func() error {
					k.write(ctx, w)
					return nil
				})
			})
		})
	}
	_ = writers.Wait() // The next round plans again whatever is left.
}

func (k *Keeper) write(ctx context.Context, w *write) {
	stored, err := w.send(ctx, k.Cluster.GetClient(), k.Clock.Now())
	switch {
	case k.memory.note(w, stored, err) && ctx.Err() == nil:
		k.Logger.Error(err, "A generated policy cannot be written; trying again", "policy", w.key.String())
	case err == nil && w.action == enterApply:
		k.Logger.Info("Moved to Apply mode", "policy", w.key.String())
	}
}

func (k *Keeper) report(ctx context.Context, p *plan) (failures error) {
	for _, r := range p.rules {
		next := p.statusOf(r)
		if r.DeletionTimestamp != nil || equality.Semantic.DeepEqual(next, r.Status) {
			continue
		}
		// The status is replaced whole: a merge patch would leave out the counts that are zero from the start.
		type step struct {
			Op    string `json:"op"`
			Path  string `json:"path"`
			Value any    `json:"value"`
		}
		body, err := json.Marshal([]step{{"test", "/metadata/uid", r.UID}, {"add", "/status", next}})
		if err == nil {
			stub := stubOf(r.Name)
			err = k.Cluster.GetClient().Status().Patch(ctx, stub, client.RawPatch(types.JSONPatchType, body))
		}
		if client.IgnoreNotFound(err) != nil {
			failures = errors.Join(failures, fmt.Errorf("write the status of %s: %w", r.Name, err))
		} else if next.Reason != r.Status.Reason {
			k.Logger.Info("ClusterScalingPolicy "+r.Name, logging.ReasonKey, next.Reason, "policies", next.Policies, "applying", next.Applying)
		}
	}
	return failures
}
