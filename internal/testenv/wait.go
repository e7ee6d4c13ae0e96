package testenv

import (
	"context"
	"fmt"
	"testing"
	"time"
)

const (
	// patience is generous because it is spent only when a test fails, or on a starved machine.
	patience     = 90 * time.Second
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// Eventually waits until check returns nil, and otherwise fails the test with check's last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	EventuallyWithin(t, patience, check)
}

// EventuallyWithin is Eventually for what takes minutes, such as a real node's metrics.
func EventuallyWithin(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	if err := Poll(context.Background(), limit, check); err != nil {
		t.Fatal(err)
	}
}

// Poll calls check, less and less often, until it returns nil, the limit passes or ctx ends.
func Poll(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still after %v: %w", limit, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, while: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
