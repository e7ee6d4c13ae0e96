package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestOnlyAReadingThatItsPassDidNotWaitForTakesASecondPass(t *testing.T) {
	for name, c := range map[string]struct {
		takes, waited time.Duration
		mayWait       int64
		passes        int
	}{
		"quick":                 {takes: time.Millisecond, waited: time.Millisecond, mayWait: 1},
		"slow":                  {takes: time.Minute, waited: readingWait, mayWait: 1, passes: 1},
		"too many wait already": {takes: time.Millisecond, passes: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &reconciler{
				waiting: semaphore.NewWeighted(c.mayWait),
				queue:   workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]()),
			}
			defer r.queue.ShutDown()
			var read backgroundRead
			began := time.Now()
			r.readBriefly(&read, client.ObjectKey{Name: "web"}, func() { time.Sleep(c.takes) })
			waited := time.Since(began)
			r.background.Wait()
			if waited != c.waited || r.queue.Len() != c.passes || !read.isDone() {
				t.Errorf("%s: waited %v, and queued %d passes", name, waited, r.queue.Len())
			}
		})
	}
}
