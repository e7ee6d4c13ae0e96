package writequeue

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
)

const (
	// writeTimeout frees a Lane from an API server that does not answer.
	writeTimeout = 30 * time.Second
	// A write that fails is tried again after firstRetry, which doubles up to lastRetry.
	firstRetry, lastRetry = 250 * time.Millisecond, 15 * time.Second
	// seatsPerWriter gives each Lane a quarter as many writers as the Gate has seats.
	seatsPerWriter = 4
)

// Lane makes one kind of write that can wait, oldest first. An item that is added again before its turn is written once.
type Lane[T comparable] struct {
	gate  *Gate
	write func(context.Context, T) error
	queue workqueue.TypedRateLimitingInterface[T]
}

// NewLane tries an item again for as long as write returns an error. Run must be called.
func NewLane[T comparable](gate *Gate, write func(context.Context, T) error) *Lane[T] {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, lastRetry)
	return &Lane[T]{gate, write, workqueue.NewTypedRateLimitingQueue(retries)}
}

// Add never waits.
func (l *Lane[T]) Add(item T) { l.queue.Add(item) }

// Run writes until ctx ends. What is left then is not written.
func (l *Lane[T]) Run(ctx context.Context) {
	var writers sync.WaitGroup
	for range max(1, l.gate.seats/seatsPerWriter) {
		writers.Go(func() {
			for l.writeNext(ctx) {
			}
		})
	}
	<-ctx.Done()
	l.queue.ShutDown()
	writers.Wait()
}

func (l *Lane[T]) writeNext(ctx context.Context) bool {
	item, closed := l.queue.Get()
	if closed {
		return false
	}
	defer l.queue.Done(item)
	ctx, err := l.gate.giveWay(ctx, true)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if panics.Catch(func() error { return l.write(ctx, item) }) != nil {
		l.queue.AddRateLimited(item)
	} else {
		l.queue.Forget(item)
	}
	return true
}
