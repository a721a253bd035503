package adminpage

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func siteOf(t *testing.T, strategies ...pipeline.Strategy[int]) *site {
	t.Helper()
	s := &site{pipeline: pipeline.Must(pipeline.New(pipeline.Options{Name: "orders"}, strategies...))}
	s.serve(t, nil)
	return s
}

func (s *site) apply(t *testing.T, c inspect.Command) {
	t.Helper()
	require.NoError(t, s.pipeline.Snapshot().Pipelines[0].Apply(t.Context(), c))
}

func (s *site) holds() map[string]*inspect.Hold {
	holds := make(map[string]*inspect.Hold)
	for _, l := range s.pipeline.Snapshot().Pipelines[0].Layers {
		for _, state := range l.States {
			if state.Hold != nil {
				holds[state.Key] = state.Hold
			}
		}
	}
	return holds
}

// heldSite has a circuit held open for each key.
func heldSite(t *testing.T, keys ...string) *site {
	t.Helper()
	s := newSite(t, "orders", keys...)
	for _, key := range keys {
		s.apply(t, inspect.Command{Action: inspect.HoldOpen, Key: key})
	}
	return s
}

// shut locks gate, and returns the function that unlocks it, which also runs when the test ends.
func shut(t *testing.T, gate *sync.RWMutex) func() {
	t.Helper()
	gate.Lock()
	open := sync.OnceFunc(gate.Unlock)
	t.Cleanup(open)
	return open
}

type point struct{ X, Y float64 }

func (p *tab) centreOf(selector string) point {
	p.t.Helper()
	return eval[point](p, `(({x, y, width, height}) => ({X: x + width/2, Y: y + height/2}))(document.querySelector(%q).getBoundingClientRect())`, selector)
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// clickAt makes the nth click of a series.
func (p *tab) clickAt(at point, nth int) {
	p.t.Helper()
	p.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(nth)))
}

func releaseButton(key string) string { return `.holds button[aria-label$="` + key + `"]` }

func changeStartsFromTheHold(t *testing.T, browser context.Context) {
	s, note := newSite(t, "orders", "acme"), strings.Repeat("障", 70)
	s.apply(t, inspect.Command{Action: inspect.HoldClosed, Key: "acme", For: 30 * time.Minute, Note: note})
	p := s.open(t, browser)
	p.click(holdButton("acme"))
	assert.Regexp(t, `^(30m|2\dm\w*)$`, eval[string](p, `document.querySelector("[name=for]").value`))
	p.tabTo("[name=for]")
	p.press("4")
	p.click("dialog .primary")
	p.awaitText("#message", "held closed for 4h")
	hold := s.holds()["acme"]
	assert.Equal(t, inspect.HoldClosed, hold.Action)
	assert.Equal(t, note, hold.Note)
}

func changeNoticesAnothers(t *testing.T, browser context.Context) {
	s := heldSite(t, "acme")
	p := s.open(t, browser)
	p.expected = []string{"409"}
	p.click(holdButton("acme"))
	s.apply(t, inspect.Command{Action: inspect.HoldClosed, Key: "acme", Note: "bo"})
	p.awaitText("#control-error", "Now: held closed")
	p.click("dialog .primary")
	p.awaitText("#control-error", "Failed: it has changed since you saw it")
	assert.Equal(t, "bo", s.holds()["acme"].Note)
}

func doubleClick(t *testing.T, browser context.Context) {
	s := heldSite(t, "acme", "zenith")
	p := s.open(t, browser)
	at := p.centreOf(releaseButton("acme"))
	p.clickAt(at, 1)
	p.await(`document.elementFromPoint(%v, %v).matches(%q)`, at.X, at.Y, releaseButton("zenith"))
	p.clickAt(at, 2)
	assert.Zero(t, eval[int](p, `pending.size`))
	assert.Len(t, s.holds(), 1)

	p.clickAt(p.centreOf(holdButton("acme")), 1)
	p.clickAt(p.centreOf("dialog .primary"), 2)
	assert.Zero(t, eval[int](p, `pending.size`))
	assert.Len(t, s.holds(), 1, "the second click does not apply the form that the first has opened")
}

func secondCommand(t *testing.T, browser context.Context) {
	s := heldSite(t, "acme", "zenith")
	require.NoError(t, s.call("other", nil))
	p := s.open(t, browser)
	p.await(`document.querySelector(".holds")`)
	answer := shut(t, &s.commands)
	p.click(releaseButton("acme"))
	p.click(releaseButton("zenith"))
	p.click(releaseButton("acme"))
	p.awaitText("#message", "acme. Not sent")
	p.click(holdButton("other"))
	answer()
	p.awaitText("#message", "acme: released")
	p.awaitText("#message", "zenith: released")
	assert.Empty(t, s.holds())
	assert.Equal(t, 1, p.count("dialog[open]"), "the answer to another command leaves the form alone")
}

func nothingMovesUnderThePointer(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme", "zenith")
	p := s.open(t, browser)
	at := p.centreOf(holdButton("acme"))
	p.do(chromedp.MouseEvent("mouseMoved", at.X, at.Y))
	s.apply(t, inspect.Command{Action: inspect.HoldOpen, Key: "zenith"})
	p.await(`document.title.includes("failing") && !document.getElementById("waiting").hidden`)
	assert.Equal(t, at, p.centreOf(holdButton("acme")))
	p.clickAt(at, 1)
	p.awaitText("dialog", "orders › breaker › acme")
	p.awaitText(".holds", "zenith")
}

func slidUnderAFinger(t *testing.T, browser context.Context) {
	s := heldSite(t, "acme", "zenith")
	p := s.open(t, browser)
	p.click("#pause")
	at := p.centreOf(releaseButton("acme"))
	s.apply(t, inspect.Command{Action: inspect.Release, Key: "acme"})
	// The script taps, since only it can be sure to do so within a moment of the update.
	eval[chromedp.Void](p, `refresh().then(() => void document.elementFromPoint(%[1]v, %[2]v).dispatchEvent(
		new PointerEvent("click", {bubbles: true, cancelable: true, detail: 1, pointerType: "touch", clientX: %[1]v, clientY: %[2]v})))`, at.X, at.Y)
	p.awaitText("#message", "nothing was done")
	assert.Contains(t, s.holds(), "zenith")
}

func drainTheOnlyServingEndpoint(t *testing.T, browser context.Context) {
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "east"}, {Name: "west", Tier: 1}}, BreakDuration: time.Hour, MaxBreakDuration: time.Hour})
	s := siteOf(t, balancer.New(balancer.Options[int]{Pool: pool}))
	p := s.open(t, browser)
	p.expected = []string{"409"}
	p.click(holdButton("west"))
	p.awaitText("dialog", "calls go to the 1 other endpoint")

	for pool.Endpoints()[0].State != balancer.Ejected {
		require.Error(t, s.call("", errDown))
	}
	p.awaitText("dialog", "every call may fail")
	p.click("dialog .primary")
	p.awaitText("#control-error", "needs confirming")
	assert.Empty(t, s.holds())
	p.click("[name=confirm]")
	p.click("dialog .primary")
	p.awaitText("#message", "drained")
	assert.Contains(t, s.holds(), "west")
}

func waiterHasNoRetries(t *testing.T, browser context.Context) {
	opts := waiter.Defaults[int]()
	opts.Acceptors = []waiter.Acceptor[int]{{State: waiter.Success, Matcher: predicate.Failures[int]()}}
	opts.MaxAttempts = 3
	p := siteOf(t, waiter.New(opts)).open(t, browser)
	p.awaitText(".layers", "waiter")
	assert.Zero(t, p.count("main button"))
}

func hungServer(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme")
	p := s.open(t, browser)
	answer := shut(t, &s.reads)
	p.awaitText("#stale", "slow to answer")
	// The page's own timers say how soon, since a loaded machine may run them late.
	assert.LessOrEqual(t, eval[int](p, `refreshEvery + lateAfter`), 4500)
	answer()
	p.await(`document.getElementById("stale").textContent === ""`)
}

func targetsOnAPhone(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", tenants(25)...)
	s.apply(t, inspect.Command{Action: inspect.HoldOpen, Key: "tenant-00001"})
	p := s.open(t, browser)
	p.do(chromedp.EmulateViewport(360, 640))
	p.click(holdButton("tenant-00001"))
	require.Equal(t, 1, p.count("dialog[open]"))
	assert.Empty(t, eval[[]string](p, `[...document.querySelectorAll("a, button, summary, select, input")].map((e) => e.matches("[type=radio]") ? e.labels[0] : e)
		.filter((e) => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).map((e) => e.outerHTML.slice(0, 80))`))
}
