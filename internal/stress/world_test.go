package stress

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	callers        = 6
	callsPerCaller = 8
	maxFaults      = 5
)

type operation = func(context.Context) (*result, error)

// world is one stack and its callers. Once they start, only what mu guards changes.
type world struct {
	seed uint64
	*dice
	clock clock.Clock
	fake  *clockwork.FakeClock // nil on the system clock
	// deadlines keeps step with fake, and serves the callers' contexts, since
	// clockwork never stops their timers.
	deadlines *clockwork.FakeClock
	began     time.Time

	listening, probed bool
	// The chances, in percent, that a call fails and that user code panics or exits.
	failRate, abortRate int

	execute  func(context.Context, operation) (*result, error)
	snapshot func() inspect.Snapshot
	inner    *pipeline.Pipeline[*result] // for operations that start an execution of their own
	nodes    []*node
	maxCalls int  // of the operation in one execution
	hedged   bool // one execution can be on several goroutines
	reloads  []func(*dice)
	meters   []func(context.Context, *dice) // each tells a quota or a cache of a call
	audits   []func()                       // run once all callers have returned

	// An announcement of a circuit can run, and panic, on another caller's goroutine.
	strayPanics, aborted atomic.Int64

	mu      sync.Mutex
	gauges  []func() []telemetry.Gauge
	outline []string
	faults  []string
	met     map[string]int
}

func newWorld(seed uint64) *world {
	return &world{seed: seed, dice: newDice(seed, 0), met: make(map[string]int), maxCalls: 1}
}

func (w *world) failf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.faults) < maxFaults {
		w.faults = append(w.faults, "FAULT: "+fmt.Sprintf(format, args...))
	}
}

func (w *world) meet(what ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, each := range what {
		w.met[each]++
	}
}

func (w *world) describe(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outline = append(w.outline, fmt.Sprintf(format, args...))
}

// trait turns a feature of the world on, p times in a hundred.
func (w *world) trait(p int, on, off string) bool {
	chosen, name := w.percent(p), off
	if chosen {
		name = on
	}
	w.meet(name)
	w.describe("with %s", name)
	return chosen
}

func (w *world) options(name string, listening bool) pipeline.Options {
	opts := pipeline.Options{Name: name, Randomizer: randomizer.Seeded(w.seed)}
	if w.fake != nil {
		opts.Clock = w.fake
	}
	if listening {
		opts.Listeners = []telemetry.Listener{listener{w}}
	}
	return opts
}

func (w *world) build() {
	w.clock = clock.System()
	if w.trait(20, "fake clock", "system clock") {
		w.fake, w.deadlines = clockwork.NewFakeClockAt(time.Now()), clockwork.NewFakeClockAt(time.Now())
		w.clock = w.fake
	}
	w.began = w.clock.Now()
	w.listening, w.probed = w.trait(50, "listeners", "no listeners"), w.trait(75, "probes", "no probes")
	w.failRate, w.abortRate = pick(w.dice, 10, 40, 80), pick(w.dice, 0, 0, 2, 8)
	w.inner = pipeline.Must(pipeline.New(w.options("inner", false), timeout.New(timeout.Options[*result]{Timeout: 4 * tick})))

	opts, at := w.options("root", w.listening), place{heard: w.listening}
	if w.trait(25, "Do", "Execute") {
		p := holding(w, pipeline.Must(pipeline.New(opts, stack[any](w, at, 6)...))).WithDiscard(discard[any])
		w.execute = func(ctx context.Context, op operation) (*result, error) { return pipeline.Do(ctx, p, op) }
		w.snapshot = p.Snapshot
	} else {
		p := holding(w, pipeline.Must(pipeline.New(opts, stack[*result](w, at, 6)...))).WithDiscard(discard[*result])
		w.execute, w.snapshot = p.Execute, p.Snapshot
	}
}

// run must be called in a synctest bubble.
func (w *world) run() {
	w.build()
	var all sync.WaitGroup
	for c := range uint64(callers) {
		all.Go(func() {
			for i := range uint64(callsPerCaller) {
				id := 2 + c*callsPerCaller + i
				x := &execution{w: w, id: id, dice: newDice(w.seed, id), counts: make(map[count]int)}
				w.sleep(nil, x.ticks(0, 3))
				x.run()
			}
		})
	}
	if len(w.reloads) > 0 {
		all.Go(func() {
			d := newDice(w.seed, 1)
			for range 6 {
				w.sleep(nil, d.ticks(0, 12))
				pick(d, w.reloads...)(d)
			}
		})
	}
	if w.abortRate == 0 && w.trait(50, "an operator", "no operator") {
		all.Go(func() { w.operate(newDice(w.seed, 2+callers*callsPerCaller)) })
	}
	w.await(&all)
	w.audit()
}

// await moves a fake clock whenever every goroutine is blocked, as synctest does
// for the system's.
func (w *world) await(all *sync.WaitGroup) {
	if w.fake == nil {
		all.Wait()
		return
	}
	var over atomic.Bool
	go func() { all.Wait(); over.Store(true) }()
	for synctest.Wait(); !over.Load(); synctest.Wait() {
		if !hasTimer(w.fake) && !hasTimer(w.deadlines) {
			w.failf("callers are blocked, with no timer to wake them")
			return
		}
		w.fake.Advance(tick)
		w.deadlines.Advance(tick)
	}
	if hasTimer(w.fake) {
		w.failf("a timer outlived its execution")
	}
}

func hasTimer(fake *clockwork.FakeClock) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return fake.BlockUntilContext(ctx, 1) == nil
}

func (w *world) audit() {
	for _, g := range w.readGauges() {
		if g.Value != 0 && (g.Name == telemetry.GaugeInFlight || g.Name == telemetry.GaugeQueued) {
			w.failf("a permit is not back: %s is %d at rest", g.Name, g.Value)
		}
	}
	if w.strayPanics.Load() > 0 && w.aborted.Load() == 0 {
		w.failf("the panic of an announcement reached no caller")
	}
	for _, audit := range w.audits {
		audit()
	}
}

func (w *world) watch(read func() []telemetry.Gauge) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gauges = append(w.gauges, read)
}

// readGauges takes the locks of every circuit and limiter, so it also shows that
// whoever calls it holds none.
func (w *world) readGauges() (all []telemetry.Gauge) {
	w.mu.Lock()
	readers := w.gauges
	w.mu.Unlock()
	for _, read := range readers {
		all = append(all, read()...)
	}
	return all
}

// sleep reports whether d passed before done was closed.
func (w *world) sleep(done <-chan struct{}, d time.Duration) bool {
	if d == 0 {
		return true
	}
	timer := w.clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return true
	case <-done:
		return false
	}
}

func isDone(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	default:
		return false
	}
}
