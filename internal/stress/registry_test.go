package stress

import (
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
)

// fileCalls is the most calls that a pipeline of randomFile makes.
const fileCalls = 4

// newHandle returns a pipeline of a registry whose file changes while it runs.
func newHandle[T any](n *node) pipeline.Strategy[T] {
	w := n.w
	r, err := registry.New(w.options(n.name, w.percent(50)),
		registry.Func[any]("key", w.key), registry.Func[any]("settled", settled[any]),
		registry.Func[any]("replacement", replacement[any]), registry.Func[any]("injection", injection[any]))
	if err != nil {
		panic(err)
	}
	n.maxCalls, n.hedges = fileCalls, w.percent(30)
	files := []string{randomFile(n), randomFile(n), randomFile(n)}
	text := strings.Join(files, "\n")
	n.describe("\n" + text)
	n.ownErrors = strings.Contains(text, "chaos") || strings.Contains(text, "waiter") || strings.Contains(text, "timeout")
	load := func(d *dice) {
		if err := r.Load(asOperator(), []byte(pick(d, files...))); err != nil {
			w.failf("a valid file was refused: %v", err)
		}
	}
	load(w.dice)
	reload := func(d *dice) { w.meet("Load"); load(d) }
	w.reloads = append(w.reloads, reload, reload, func(*dice) {
		if w.meet("refused Load"); r.Load(asOperator(), []byte("{version: 1, pipelines: {other: []}}")) == nil {
			w.failf("a file without a pipeline that is in use was loaded")
		}
	})
	return pipeline.Must(registry.Get(r, n.name, registry.Handling[T]{ShouldHandle: maybe(w.dice, handles[T](w))})).AsStrategy()
}

// randomFile names each strategy for its kind, so that state passes from file to file.
func randomFile(n *node) string {
	w := n.w
	repeating := []string{
		fmt.Sprintf("retry: {name: r, max_retry_attempts: 1, delay: %v, budget: {capacity: %d}}", w.ticks(0, 3), w.between(1, 9)),
		"waiter: {name: w, max_attempts: 2, min_delay: 1ms, max_delay: 2ms, acceptors: [{state: success, matcher: settled}]}",
		"standard: {name: s, total_timeout: 12ms, attempt_timeout: 4ms, retry: {max_retry_attempts: 1, delay: 1ms}, key: key}",
	}
	if n.hedges {
		repeating[1] = fmt.Sprintf("hedge: {name: h, delay: %v}", w.ticks(0, 3))
	}
	var kept []string
	for _, s := range []string{
		"fallback: {name: f, action: replacement}",
		repeating[0],
		fmt.Sprintf("timeout: {name: t, timeout: %v}", w.ticks(1, 9)),
		fmt.Sprintf("concurrency_limiter: {name: c, limit: %d, max_queue: %d}", w.between(1, 4), w.between(0, 4)),
		pick(w.dice, repeating[1:]...),
		fmt.Sprintf("breaker: {name: b, consecutive_failures: 3, break_duration: 3ms, circuits: %s}", pick(w.dice, "false", "{key: key}")),
		fmt.Sprintf("rate_limiter: {name: q, limit: %d, period: 3ms, max_queue: 3}", w.between(1, 4)),
		fmt.Sprintf("quota: {name: m, requests: {limit: %d, period: 3ms, max_queue: 3}, concurrency: {limit: 2, max_queue: 3}}", w.between(1, 4)),
		fmt.Sprintf("adaptive_limiter: {name: a, max_limit: %d}", w.between(2, 6)),
		"chaos: {name: x, injection_rate: 0.3, generator: injection}",
	} {
		if w.percent(40) {
			kept = append(kept, "{"+s+"}")
		}
	}
	return fmt.Sprintf("{version: 1, pipelines: {%s: [%s]}}", n.name, strings.Join(kept, ", "))
}
