package writequeue

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const latency = 10 * time.Millisecond

// server notes the requests that reach it, in virtual time.
type server struct {
	mu    sync.Mutex
	paths []string
	times []time.Time
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.paths, s.times = append(s.paths, request.URL.Path), append(s.times, time.Now())
	s.mu.Unlock()
	time.Sleep(latency)
	return &http.Response{Body: http.NoBody}, nil
}

func send(ctx context.Context, through http.RoundTripper, method, path string) error {
	response, err := through.RoundTrip(httptest.NewRequestWithContext(ctx, method, path, nil))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func policy(i int) types.NamespacedName { return types.NamespacedName{Name: strconv.Itoa(i)} }

// surge has each policy scale once, with a status for each waiting from the start, and returns what the server saw.
func surge(t *testing.T, perSecond float64, policies int) *server {
	t.Helper()
	seen := &server{}
	var gate *Gate
	var through http.RoundTripper
	var done sync.WaitGroup
	done.Add(2 * policies)
	scale := func(key types.NamespacedName) {
		go func() {
			defer done.Done()
			if !gate.Enter(key) {
				t.Errorf("%s was called, but has no seat", key)
			}
			defer gate.Leave(key)
			if err := send(t.Context(), through, http.MethodPatch, "/scale"); err != nil {
				t.Error(err)
			}
		}()
	}
	gate = NewGate(perSecond, scale)
	through = gate.Wrap(seen)
	lane := NewLane(gate, func(ctx context.Context, _ int) error {
		defer done.Done()
		return send(ctx, through, http.MethodPatch, "/status")
	})
	for i := range policies {
		lane.Add(i)
		if gate.Enter(policy(i)) {
			scale(policy(i))
		}
	}
	go lane.Run(t.Context())
	done.Wait()
	return seen
}

func TestScalingGoesFirstButStarvesNothing(t *testing.T) {
	for _, perSecond := range []float64{0, 1, 50} {
		synctest.Test(t, func(t *testing.T) {
			const policies = 400
			paths := surge(t, perSecond, policies).paths
			for paths[len(paths)-1] != "/scale" {
				paths = paths[:len(paths)-1]
			}
			// Without a bound, the Gate's writes come a seatful at a time.
			if others := len(paths) - policies; others > policies/laneShare+1 || others < policies/(laneShare+maxSeats) {
				t.Errorf("at %v a second, %d statuses went among %d scale writes", perSecond, others, policies)
			}
		})
	}
}

func TestNewPoliciesGoBeforeStatusesButStarveNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const policies = 400
		gate, seen := NewGate(0, nil), &server{}
		through := gate.Wrap(seen)
		lane := NewLane(gate, func(ctx context.Context, _ int) error { return send(ctx, through, http.MethodPatch, "/status") })
		var creating sync.WaitGroup
		for range gate.Seats() {
			creating.Go(func() {
				for range policies / gate.Seats() {
					if err := gate.Ahead(t.Context(), func(ctx context.Context) error { return send(ctx, through, http.MethodPost, "/create") }); err != nil {
						t.Error(err)
					}
				}
			})
		}
		synctest.Wait()
		for i := range policies {
			lane.Add(i)
		}
		go lane.Run(t.Context())
		creating.Wait()
		time.Sleep(time.Minute)
		seen.mu.Lock()
		defer seen.mu.Unlock()
		paths := seen.paths
		for paths[len(paths)-1] != "/create" {
			paths = paths[:len(paths)-1]
		}
		if among := len(paths) - policies; among > policies/4 || among < policies/(laneShare+maxSeats) || len(seen.paths) != 2*policies {
			t.Errorf("%d of %d statuses went among %d new policies", among, len(seen.paths)-policies, policies)
		}
	})
}

func TestTheBoundHoldsAndIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond, burst = 50, 6
		times := surge(t, perSecond, 400).times
		for i := perSecond + burst; i < len(times); i++ {
			if gap := times[i].Sub(times[i-perSecond-burst]); gap < time.Second || gap > 1300*time.Millisecond {
				t.Fatalf("the %d writes up to number %d took %s", perSecond+burst, i, gap)
			}
		}
	})
}

func TestReadsAndLeasesAreNotBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		through, start := NewGate(1, nil).Wrap(&server{}), time.Now()
		err := errors.Join(
			send(t.Context(), through, http.MethodPatch, "/scale"),
			send(t.Context(), through, http.MethodGet, "/api/v1/pods"),
			send(t.Context(), through, http.MethodPut, "/apis/coordination.k8s.io/v1/namespaces/a/leases/b"),
		)
		if err != nil || time.Since(start) != 3*latency {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

func TestTheLineIsServedInOrderAndForgetsThoseWhoLeave(t *testing.T) {
	var called []types.NamespacedName
	gate := NewGate(1, func(key types.NamespacedName) { called = append(called, key) })
	for _, i := range []int{0, 1, 2, 3, 1} {
		if gate.Enter(policy(i)) != (i == 0) {
			t.Errorf("policy %d: wrong answer", i)
		}
	}
	for _, i := range []int{2, 0, 1, 3} {
		gate.Leave(policy(i))
	}
	if !slices.Equal(called, []types.NamespacedName{policy(1), policy(3)}) || gate.Waiting()+len(gate.places)+len(gate.seated) > 0 {
		t.Errorf("called %v, and kept %v and %v", called, gate.places, gate.seated)
	}
}

func TestWritesThatHangGiveUpTheirSeatsUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewGate(0, func(types.NamespacedName) {})
		const healthy = 2 * maxSeats
		for i := range 2 * MaxWriters {
			gate.Enter(policy(i))
		}
		time.Sleep(2*overdueAfter + latency)
		if !gate.Enter(policy(healthy)) {
			t.Error("the line has not moved")
		}
		time.Sleep(time.Minute)
		if got := gate.Waiting(); got != MaxWriters {
			t.Errorf("%d of %d stand in line", got, 2*MaxWriters)
		}
	})
}

func TestALaneOutlastsAHungWriteAFailureAndAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewGate(0, nil)
		gate.Enter(policy(0))
		attempts, written := 0, make(chan struct{})
		lane := NewLane(gate, func(context.Context, int) error {
			attempts++
			switch attempts {
			case 1:
				return errors.New("refused")
			case 2:
				panic("bug")
			}
			close(written)
			return nil
		})
		lane.Add(0)
		go lane.Run(t.Context())
		select {
		case <-written:
		case <-time.After(overdueAfter + 4*firstRetry):
			t.Error("nothing was written")
		}
	})
}
