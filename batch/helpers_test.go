package batch_test

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/pipeline"
)

const ms = time.Millisecond

var (
	errBad   = errors.New("bad item")
	errDown  = errors.New("down")
	errFlaky = errors.New("flaky")
)

func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// count yields the numbers below n, or all of them if n is negative.
func count(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i != n && yield(i); i++ {
		}
	}
}

func between(from, to int) func(int) bool { return func(i int) bool { return i >= from && i < to } }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func through(strategies ...pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...))
}

func itemsOf(failures []batch.Failure[int]) []int {
	var items []int
	for _, f := range failures {
		items = append(items, f.Item)
	}
	return items
}

// world is a dependency that counts what it is asked.
type world struct {
	bad    func(int) bool
	flaky  float64
	uneven bool // calls take from 1 to 40 ms, and a few a second, rather than 1 ms
	// An outage begins once outageAt items are done. It also fails the calls in flight.
	outageAt int
	outage   time.Duration
	hangs    bool

	mu                   sync.Mutex
	random               *rand.Rand
	calls, done          map[int]int
	read                 int
	running, mostRunning int
	downUntil            time.Time
	callsWhileDown       int
	took                 time.Duration
}

func (w *world) op(ctx context.Context, i int) error {
	latency, down, flaky := w.begin(i)
	if down && w.hangs {
		latency = time.Hour
	}
	err := sleep(ctx, latency)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
	switch {
	case err != nil:
		return err
	case down || w.isDown():
		return errDown
	case w.bad != nil && w.bad(i):
		return errBad
	case flaky:
		return errFlaky
	}
	w.done[i]++
	return nil
}

func (w *world) begin(i int) (latency time.Duration, down, flaky bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[i]++
	w.running++
	w.mostRunning = max(w.mostRunning, w.running)
	latency, down = ms, w.isDown()
	if down {
		w.callsWhileDown++
	}
	switch {
	case w.uneven && i%97 == 0:
		latency = time.Second
	case w.uneven:
		latency += time.Duration(w.random.Int64N(int64(39 * ms)))
	}
	return latency, down, w.random.Float64() < w.flaky
}

func (w *world) isDown() bool {
	if w.outage > 0 && w.downUntil.IsZero() && len(w.done) >= w.outageAt {
		w.downUntil = time.Now().Add(w.outage)
	}
	return time.Now().Before(w.downUntil)
}

// run works through n items, and requires that each one read is done or reported, once.
func (w *world) run(ctx context.Context, t require.TestingT, n int, opts batch.Options) ([]batch.Failure[int], error) {
	w.calls, w.done, w.random = make(map[int]int), make(map[int]int), rand.New(rand.NewPCG(1, 2))
	items := func(yield func(int) bool) {
		count(n)(func(i int) bool { w.read++; return yield(i) })
	}
	began := time.Now()
	failures, err := batch.Run(ctx, items, w.op, opts)
	w.took = time.Since(began)

	seen, previous := make([]int, w.read), -1
	for i, n := range w.done {
		seen[i] += n
	}
	for _, f := range failures {
		seen[f.Item]++
		if f.Index != f.Item || f.Index <= previous || f.Err == nil || f.Attempts != w.calls[f.Item] || (f.Attempts == 0) != errors.Is(f.Err, batch.ErrNotStarted) {
			require.Failf(t, "wrong failure", "%+v after %d calls", f, w.calls[f.Item])
		}
		previous = f.Index
	}
	for i, n := range seen {
		if n != 1 {
			require.Failf(t, "not exactly once", "item %d was done or reported %d times", i, n)
		}
	}
	require.Zero(t, w.running)
	if !errors.Is(err, batch.ErrUnread) {
		require.Equal(t, n, w.read)
	}
	return failures, err
}

// requireOnlyBad requires that the failures are just the bad items.
func (w *world) requireOnlyBad(t *testing.T, failures []batch.Failure[int]) {
	t.Helper()
	var want []int
	for i := range w.read {
		if w.bad != nil && w.bad(i) {
			want = append(want, i)
		}
	}
	require.Len(t, itemsOf(failures), len(want))
	require.Equal(t, want, itemsOf(failures))
}
