package controller

import (
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
)

const (
	// A pass may wait this long for its reading, which most often spares it a second pass.
	readingWait = 100 * time.Millisecond
	// maxWaiting is how many passes may do so at once.
	maxWaiting = 32
)

// backgroundRead runs apart from the workers, so that a source that hangs holds up neither other policies nor this
// one's restores and resizes. What it fills in may be used once it is done.
type backgroundRead struct {
	done chan struct{}
	// awaited says that a pass is waiting for it, so that the policy need not be woken.
	awaited atomic.Bool
	// If the read panicked, bug says how.
	bug error
}

func (b *backgroundRead) isDone() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// readApart starts a read, and wakes the policy when it is done.
func (r *reconciler) readApart(b *backgroundRead, policy client.ObjectKey, read func()) {
	b.done = make(chan struct{})
	r.background.Go(func() {
		b.bug = panics.Catch(func() error {
			read()
			return nil
		})
		close(b.done)
		if !b.awaited.Load() {
			r.wake(policy)
		}
	})
}

// readBriefly is readApart that waits a little. The caller must look at isDone, since the policy is woken only if that is false.
func (r *reconciler) readBriefly(b *backgroundRead, policy client.ObjectKey, read func()) {
	if !r.waiting.TryAcquire(1) {
		r.readApart(b, policy, read)
		return
	}
	defer r.waiting.Release(1)
	b.awaited.Store(true)
	r.readApart(b, policy, read)
	select {
	case <-b.done:
	case <-time.After(readingWait):
		b.awaited.Store(false)
	}
}
