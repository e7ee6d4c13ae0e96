// Package writequeue orders and bounds the controller's writes. Those that scale a workload pass a
// Gate. The rest wait in Lanes, which give way to them.
package writequeue

import (
	"container/list"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// MaxWriters is how many policies may be writing to their workloads at once: maxSeats, and the
	// rest overdue, as behind an admission webhook that hangs.
	MaxWriters, maxSeats = 112, 16
	// seatsPerRate keeps what has been let in to a quarter of a second's worth of the bound.
	seatsPerRate = 0.25
	// laneShare is how many writes pass the Gate for each that the Lanes get meanwhile.
	laneShare = 20
	// overdueAfter is how long the line and the Lanes wait for a policy whose writes do not end.
	overdueAfter = time.Second
)

// Gate lets a few policies write at a time. The others stand in line without holding a goroutine, so
// they go on being evaluated, and write what is true when their turn comes.
type Gate struct {
	limiter *rate.Limiter
	seats   int
	call    func(types.NamespacedName)

	mu sync.Mutex
	// seated says since when each policy has had its seat.
	seated map[types.NamespacedName]time.Time
	// overdue policies still write, but have lost their seats. While there is a line, a sweep is due.
	overdue  map[types.NamespacedName]bool
	sweeping bool
	line     list.List
	places   map[types.NamespacedName]*list.Element
	// throttled counts the writes that wait on the bound, and passed those since a Lane's last. Neither counts a Lane's.
	throttled, passed int
	lastPassed        time.Time
	// ahead counts the writes under way that give way to those that scale, but go before the Lanes'.
	ahead int
	// changed is closed when a Lane may be able to go on. It is nil while none waits.
	changed chan struct{}
}

// NewGate sets no bound if perSecond is zero. It calls a policy that stood in line once it has a seat.
func NewGate(perSecond float64, call func(types.NamespacedName)) *Gate {
	g := &Gate{
		limiter: rate.NewLimiter(rate.Inf, 0), seats: maxSeats, call: call,
		seated: map[types.NamespacedName]time.Time{}, overdue: map[types.NamespacedName]bool{}, places: map[types.NamespacedName]*list.Element{},
	}
	if perSecond > 0 {
		g.seats = int(max(1, min(perSecond*seatsPerRate, maxSeats)))
		g.limiter = rate.NewLimiter(rate.Limit(perSecond), max(1, g.seats/2))
	}
	return g
}

// Enter says whether the policy may write now. If not, it takes or keeps a place in line.
func (g *Gate) Enter(policy types.NamespacedName) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.overdue[policy] {
		return true
	}
	if _, seated := g.seated[policy]; seated || len(g.seated) < g.seats {
		g.seated[policy] = time.Now()
		return true
	}
	if g.places[policy] == nil {
		g.places[policy] = g.line.PushBack(policy)
	}
	if !g.sweeping {
		g.sweeping = true
		time.AfterFunc(overdueAfter/2, g.sweep)
	}
	return false
}

// Leave gives up the policy's seat or place, if it has one.
func (g *Gate) Leave(policy types.NamespacedName) {
	g.mu.Lock()
	if place := g.places[policy]; place != nil {
		g.line.Remove(place)
		delete(g.places, policy)
	}
	if _, seated := g.seated[policy]; seated && g.line.Len() == 0 {
		g.announce()
	}
	delete(g.seated, policy)
	delete(g.overdue, policy)
	g.fillSeatsAndUnlock()
}

// sweep frees the seats of those whose writes hang, unless it is the bound that holds the line up.
func (g *Gate) sweep() {
	g.mu.Lock()
	for policy, since := range g.seated {
		if g.throttled == 0 && time.Since(since) >= overdueAfter && len(g.overdue) < MaxWriters-maxSeats {
			delete(g.seated, policy)
			g.overdue[policy] = true
		}
	}
	// With no room for more overdue, a Leave moves the line on, and the next Enter sweeps again.
	g.sweeping = g.line.Len() > 0 && len(g.overdue) < MaxWriters-maxSeats
	if g.sweeping {
		time.AfterFunc(overdueAfter/2, g.sweep)
	}
	g.fillSeatsAndUnlock()
}

func (g *Gate) fillSeatsAndUnlock() {
	var called []types.NamespacedName
	for len(g.seated) < g.seats && g.line.Len() > 0 {
		next, _ := g.line.Remove(g.line.Front()).(types.NamespacedName)
		delete(g.places, next)
		g.seated[next], called = time.Now(), append(called, next)
	}
	g.mu.Unlock()
	for _, policy := range called {
		g.call(policy)
	}
}

// Seats returns how many writes at once keep within the bound without a long wait.
func (g *Gate) Seats() int { return g.seats }

// Waiting returns how many policies stand in line.
func (g *Gate) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.line.Len()
}

func (g *Gate) announce() {
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// Ahead makes a write that gives way only to those that scale.
func (g *Gate) Ahead(ctx context.Context, write func(context.Context) error) error {
	g.mu.Lock()
	g.ahead++
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.ahead, g.passed = g.ahead-1, g.passed+1
		if g.passed >= laneShare || g.ahead == 0 {
			g.announce()
		}
	}()
	ctx, err := g.giveWay(ctx, false)
	if err != nil {
		return err
	}
	return write(ctx)
}

// giveWay returns when nothing more pressing is being written, or the Lanes' share has come round. Its context is for
// the write that has waited.
func (g *Gate) giveWay(ctx context.Context, last bool) (context.Context, error) {
	for changed := g.obstacle(last); changed != nil; changed = g.obstacle(last) {
		select {
		case <-changed:
		case <-time.After(overdueAfter):
		case <-ctx.Done():
			return ctx, ctx.Err()
		}
	}
	return context.WithValue(ctx, inLane{}, true), ctx.Err()
}

// obstacle returns what to wait for, or nil to go on. last says that the write waits for those that are ahead too.
func (g *Gate) obstacle(last bool) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	pressed := last && g.ahead > 0 || g.throttled > 0 || g.line.Len() > 0 && time.Since(g.lastPassed) < overdueAfter
	for _, since := range g.seated {
		pressed = pressed || time.Since(since) < overdueAfter
	}
	if !pressed && !last {
		return nil
	}
	if !pressed || g.passed >= laneShare {
		g.passed = 0
		return nil
	}
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.changed
}

// inLane marks the context of a Lane's write.
type inLane struct{}

// await waits until the bound allows one more write.
func (g *Gate) await(ctx context.Context) error {
	if ctx.Value(inLane{}) != nil {
		return g.limiter.Wait(ctx)
	}
	g.mu.Lock()
	g.throttled++
	g.mu.Unlock()
	err := g.limiter.Wait(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.throttled, g.lastPassed = g.throttled-1, time.Now()
	g.passed++
	if g.passed >= laneShare || g.throttled == 0 {
		g.announce()
	}
	return err
}

// Wrap holds every write that goes through next to the bound, but for a Lease's.
func (g *Gate) Wrap(next http.RoundTripper) http.RoundTripper { return transport{g, next} }

type transport struct {
	gate *Gate
	next http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/apis/coordination.k8s.io/") {
		if err := t.gate.await(request.Context()); err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // A RoundTripper must, and the error that matters is the other.
			}
			return nil, err
		}
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections beneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
