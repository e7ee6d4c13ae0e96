package optimizer_test

import (
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

func TestLowCPUDoesNotOverruleABacklog(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		w.consume(queue{podRate: 10})
		w.app.cost, w.app.load = 0.002, flat(15*w.scale)
		w.deploy(w.scaled(2), guaranteed(0.5, 512*mi))
		w.note("a consumer takes 10 messages a second, on 20m")
		w.run(30 * minute)
		w.note("arrivals rise to %.0f a second", 120*w.scale)
		w.app.load = flat(120 * w.scale)
		all := w.run(3 * hour)
		w.never(all[1:], "consumers go while messages are late", func(f frame) bool { return f.late() && f.Replicas < f.before.replicas })
		w.never(all.after(10*minute), "messages wait too long", frame.late)
		w.expect("replicas that do not alternate", all.reversals() <= 3)
		w.expect("at most half as many consumers again as needed", float64(all.last().Replicas) <= 18*w.scale)
	})
}

func TestConsumersWhoseCPUHardlyMovesFollowTheirQueue(t *testing.T) {
	each(t, setups, func(w *world) {
		w.consume(queue{podRate: 5})
		w.app.cost = 0.00005
		w.deploy(2, guaranteed(0.1, 512*mi))
		for _, pods := range []float64{6, 20, 4} {
			w.note("arrivals need %.1f consumers", pods*w.scale)
			w.app.load = flat(5 * pods * w.scale)
			all := w.run(4 * hour)
			w.keepsService(all.after(10 * minute))
			w.expect("at most twice the consumers needed", float64(all.last().Replicas) <= 2*pods*w.scale+1)
			w.expect("replicas that do not alternate", all.after(hour).reversals() <= 4)
		}
	})
}

func TestCPUBoundConsumersFollowTheirQueue(t *testing.T) {
	each(t, setups, func(w *world) {
		w.consume(queue{})
		w.app.cost = 0.05
		w.deploy(w.scaled(3), guaranteed(1, 512*mi))
		for _, cores := range []float64{2, 9, 3} {
			w.note("arrivals need %.1f cores", cores*w.scale)
			w.demand(cores * w.scale)
			all := w.run(4 * hour)
			w.keepsService(all.after(10 * minute))
			w.expect("at most twice the CPU needed", all.last().totalCPU() <= 2*cores*w.scale)
			w.expect("replicas that do not alternate", all.after(hour).reversals() <= 4)
		}
	})
}

func TestHotPartitionGetsLargerPodsAndNotMore(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		w.consume(queue{partitions: w.scaled(64), hotBacklog: 450_000 * w.scale})
		w.app.hotShare = 0.2
		w.demand(4)
		w.deploy(8, guaranteed(0.5, 512*mi))
		w.note("%.0f messages wait on one of %d partitions", w.queue.hotBacklog, w.queue.partitions)
		all := w.run(30 * minute)
		w.never(all, "consumers are added that would idle", func(f frame) bool { return f.Replicas > 16 })
		w.never(all[:5*minute/w.step].after(2*minute), "the skew is not named",
			func(f frame) bool { return f.limitation() != v1alpha1.ReasonLoadSkewed })
		w.expect("larger pods", all.after(5 * minute)[0].cpu() >= 0.75)
		w.never(all, "pods outgrow a usual node", func(f frame) bool { return f.cpu() > 8 })
	})
}

func TestConsumersStopAtThePartitionCount(t *testing.T) {
	each(t, setups, func(w *world) {
		w.consume(queue{partitions: 6, podRate: 10})
		w.app.cost, w.app.load = 0.002, flat(100)
		w.deploy(2, guaranteed(0.5, 512*mi))
		all := w.run(hour)
		w.never(all, "a consumer has no partition", func(f frame) bool { return f.Replicas > 6 })
		w.expect("every partition served, and the limit named", all.last().Replicas == 6 && all.last().Limited != nil)
	})
}

func TestLastWorkerStaysUntilItsWorkIsAcknowledged(t *testing.T) {
	each(t, setups, func(w *world) {
		const cooldown = 5 * minute
		w.bound(0, 10)
		w.consume(queue{inFlight: 1, podRate: 10})
		w.deploy(1, guaranteed(0.5, 512*mi))
		w.never(w.run(30*minute), "the worker goes during its task", none)
		w.note("the task is acknowledged")
		w.queue.inFlight = 0
		w.never(w.run(cooldown-time.Second), "the worker goes before the cooldown", none)
		w.run(2 * minute)
		w.never(w.run(hour), "an idle worker stays", func(f frame) bool { return !none(f) || f.Reason != v1alpha1.ReasonIdle })
		w.note("one message arrives")
		w.queue.backlog = 1
		woken := w.run(3 * minute)
		w.never(woken, "one message does not get one worker", func(f frame) bool { return f.Replicas != 1 })
		w.run(10 * minute)
		w.note("a message is in flight, with no worker")
		w.queue.inFlight = 1
		w.expect("a worker", w.run(w.step).last().Replicas == 1)
	})
}

func TestBurstWakesWorkersAndTheyGoAgain(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(0, 50)
		w.consume(queue{})
		w.app.cost = 0.05
		w.deploy(0, guaranteed(1, 512*mi))
		for range 3 {
			w.run(30 * minute)
			w.note("%.0f messages arrive at once", 6000*w.scale)
			w.queue.backlog = 6000 * w.scale
			w.run(8 * minute)
			w.expect("an empty queue", w.queue.backlog < 1)
			w.expect("no workers", w.run(15*minute).last().Replicas == 0)
		}
	})
}
