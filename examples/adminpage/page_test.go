package adminpage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/admin"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

var errDown = errors.New("the dependency is down")

type tenantKey struct{}

// site is a page with controls, over a pipeline in which one failure opens a tenant's circuit.
type site struct {
	pipeline *pipeline.Pipeline[int]
	server   *httptest.Server
	url      string
	// down makes the server drop its connections, and locked makes it refuse commands.
	down, locked atomic.Bool
	// Reads and commands wait while these are locked.
	reads, commands sync.RWMutex
}

func newSite(t *testing.T, name string, tenants ...string) *site {
	t.Helper()
	history := admin.NewHistory()
	circuits := breaker.NewCircuits(breaker.CircuitsOptions{MaxKeys: 20_000, Key: func(ctx context.Context) string {
		tenant, _ := ctx.Value(tenantKey{}).(string)
		return tenant
	}})
	s := &site{pipeline: pipeline.Must(pipeline.New(pipeline.Options{Name: name, Listeners: []telemetry.Listener{history}},
		retry.New(retry.Options[int]{MaxRetryAttempts: 1}),
		breaker.New(breaker.Options[int]{Circuits: circuits, ConsecutiveFailures: 1, BreakDuration: time.Hour}),
	))}
	for _, tenant := range tenants {
		require.NoError(t, s.call(tenant, nil))
	}
	s.serve(t, history)
	return s
}

func (s *site) serve(t *testing.T, history *admin.History) {
	t.Helper()
	page, err := admin.NewHandler(admin.Options{
		History: history, Controls: true, Authorize: func(*http.Request) bool { return !s.locked.Load() },
	}, s.pipeline)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/holdfast", func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		gate := &s.reads
		if r.Method == http.MethodPost {
			gate = &s.commands
		}
		gate.RLock()
		defer gate.RUnlock()
		page.ServeHTTP(w, r)
	})
	s.server = httptest.NewServer(mux)
	t.Cleanup(s.server.Close)
	s.url = s.server.URL + "/debug/holdfast"
}

func (s *site) call(tenant string, result error) error {
	_, err := s.pipeline.Execute(context.WithValue(context.Background(), tenantKey{}, tenant), func(context.Context) (int, error) { return 0, result })
	return err
}

func (s *site) open(t *testing.T, browser context.Context) *tab {
	t.Helper()
	return openTab(t, browser, s.url, s.server.URL)
}

func tenants(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("tenant-%05d", i)
	}
	return list
}

func holdButton(key string) string { return fmt.Sprintf(`button[data-label$=%q]`, key) }

// The tests share one browser, which takes longer to start than most of them take to run.
func TestPage(t *testing.T) {
	browser := startBrowser(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, context.Context)
	}{
		{"refresh keeps the reader's place", refreshKeepsThePlace},
		{"refresh keeps a half-filled form", refreshKeepsAForm},
		{"pause", pause},
		{"stale data", staleData},
		{"hold and release by keyboard", holdAndReleaseByKeyboard},
		{"refused command", refusedCommand},
		{"ten thousand keys", tenThousandKeys},
		{"narrow screen and dark", narrowScreen},
		{"hostile-looking text", hostileText},
		{"form on another origin", crossOriginForm},
		{"behind a proxy", behindAProxy},
		{"without script", withoutScript},
		{"a change starts from the hold", changeStartsFromTheHold},
		{"a change notices another's", changeNoticesAnothers},
		{"a double click is one command", doubleClick},
		{"a second command while one is pending", secondCommand},
		{"nothing moves under the pointer", nothingMovesUnderThePointer},
		{"a control that has just slid under a finger", slidUnderAFinger},
		{"draining the only serving endpoint", drainTheOnlyServingEndpoint},
		{"a waiter has no retries to turn off", waiterHasNoRetries},
		{"a hung server", hungServer},
		{"targets on a phone", targetsOnAPhone},
	} {
		if testing.Short() && test.name == "ten thousand keys" {
			continue
		}
		t.Run(test.name, func(t *testing.T) { test.run(t, browser) })
	}
}

func refreshKeepsThePlace(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", tenants(20)...)
	p := s.open(t, browser)
	p.do(chromedp.EmulateViewport(1280, 400))
	p.tabTo("#filter")
	p.press("tenant")
	p.await(`location.search === "?q=tenant" && document.querySelectorAll(".layers > li").length === 1`)
	p.tabTo(".layers summary")
	p.press(kb.Enter)
	button := holdButton("tenant-00015")
	p.tabTo(button)
	place := func() float64 { return eval[float64](p, `document.activeElement.getBoundingClientRect().top`) }
	before := place()
	require.Positive(t, eval[float64](p, `scrollY`))

	// The last row moves to the top, past the one with the focus.
	require.Error(t, s.call("tenant-00019", errDown))
	p.awaitText(".states li", "tenant-00019")
	assert.True(t, p.hasFocus(button))
	assert.InDelta(t, before, place(), 80)
	assert.Equal(t, 1, p.count("details[open]"))
	assert.Equal(t, "tenant", eval[string](p, `document.getElementById("filter").value`))
	assert.Equal(t, "1 failing · Holdfast", run(p, chromedp.Title()))

	// Now the row with the focus moves itself.
	require.Error(t, s.call("tenant-00015", errDown))
	p.awaitText(".states li", "tenant-00015")
	assert.True(t, p.hasFocus(button))
	want := append([]string{"tenant-00015", "tenant-00019"}, tenants(15)...)
	assert.Equal(t, want, eval[[]string](p, `[...document.querySelectorAll(".states .key")].map((k) => k.textContent)`)[:len(want)])
}

func refreshKeepsAForm(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", tenants(30)...)
	p := s.open(t, browser)
	p.do(chromedp.Click(chromedp.CSS(holdButton("tenant-00019"))))
	p.tabTo("[name=note]")
	p.press("half")

	// This pushes the row off the page.
	require.Error(t, s.call("tenant-00029", errDown))
	p.awaitText(".states li", "tenant-00029")
	require.Zero(t, p.count(holdButton("tenant-00019")))
	p.press(" done" + kb.Enter)
	p.awaitText(".holds", "half done")
	assert.ErrorIs(t, s.call("tenant-00019", nil), outcome.ErrRejected)
}

func pause(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme")
	p := s.open(t, browser)
	p.tabTo("#pause")
	p.press(kb.Enter)
	p.awaitText("#freshness", "Paused")
	require.Error(t, s.call("acme", errDown))
	time.Sleep(3 * time.Second) // Nothing can be awaited to show that no refresh comes.
	assert.Zero(t, p.count(".pipeline.failing"))

	p.press(kb.Enter)
	p.await(`document.querySelector(".pipeline.failing")`)
	assert.NotContains(t, p.text("#freshness"), "Paused")
}

func staleData(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme")
	p := s.open(t, browser)
	p.expected = []string{"net::ERR_"}
	s.down.Store(true)
	p.awaitText("#stale", "cannot be reached")
	assert.Contains(t, p.text("#live"), "acme")
	s.down.Store(false)
	p.await(`document.getElementById("stale").textContent === ""`)
}

func holdAndReleaseByKeyboard(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme", "zenith")
	p := s.open(t, browser)
	p.tabTo(holdButton("zenith"))
	p.press(kb.Enter)
	p.awaitText("dialog", "orders › breaker › zenith")
	p.press(kb.Escape)
	p.await(`!document.querySelector("dialog").open`)
	require.True(t, p.hasFocus(holdButton("zenith")))

	p.press(kb.Enter)
	p.tabTo("[name=for]")
	p.press(kb.ArrowDown)
	p.tabTo("[name=note]")
	p.press("ana: bad deploy" + kb.Enter)
	p.awaitText(".holds", "ana: bad deploy")
	assert.Contains(t, p.text("#message"), "held open for 1h")
	assert.Regexp(t, `(1h|5\dm\w*) left`, p.text(".holds"))
	assert.True(t, p.hasFocus(holdButton("zenith")))
	require.ErrorIs(t, s.call("zenith", nil), outcome.ErrRejected)
	require.NoError(t, s.call("acme", nil))

	p.tabTo(".holds button")
	p.press(kb.Enter)
	p.await(`!document.querySelector(".holds")`)
	require.NoError(t, s.call("zenith", nil))
	assert.False(t, p.hasFocus("body"), "the focus is lost")

	p.tabTo("[data-key=retries]")
	p.press(kb.Enter)
	p.tabTo("dialog .primary")
	p.press(kb.Enter)
	p.awaitText(".holds", "retries off")
	p.tabTo(".holds button")
	p.press(kb.Enter)
	p.awaitText("#message", "retries on")
	assert.Nil(t, s.pipeline.Snapshot().Pipelines[0].Hold)
}

func refusedCommand(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme")
	s.locked.Store(true)
	p := s.open(t, browser)
	p.expected = []string{"403"}
	p.do(chromedp.Click(chromedp.CSS(holdButton("acme"))))
	p.tabTo("[name=note]")
	p.press("kept" + kb.Enter)
	p.awaitText("#control-error", "not authorized")
	assert.Equal(t, "kept", eval[string](p, `document.querySelector("[name=note]").value`))
	assert.NoError(t, s.call("acme", nil))
}

func tenThousandKeys(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", tenants(10_000)...)
	require.Error(t, s.call("tenant-07777", errDown))
	p := s.open(t, browser)
	assert.Contains(t, p.text(".pager"), "Showing 20 of 10,000")
	assert.Contains(t, p.text(".states li"), "tenant-07777")
	assert.Less(t, p.count("*"), 1500)

	p.tabTo("[rel=next]")
	p.press(kb.Enter)
	p.awaitText(".pager", "Showing 21–40 of 10,000")
	require.True(t, p.hasFocus("[rel=next]"))
	p.press(kb.Enter)
	p.awaitText(".pager", "Showing 41–60 of 10,000")
	eval[chromedp.Void](p, `history.back()`)
	p.awaitText(".pager", "Showing 21–40 of 10,000")

	p.do(chromedp.Focus(chromedp.CSS("#filter")))
	p.press("T-0999")
	p.awaitText(".pager", "Showing 10 of 10 that match, out of 10,000")
	assert.True(t, p.hasFocus("#filter"))
	p.press("x")
	p.awaitText("#live", "Nothing matches")
}

func narrowScreen(t *testing.T, browser context.Context) {
	long := strings.Repeat("w", 300)
	s := newSite(t, long, "acme", long)
	require.Error(t, s.call("acme", errors.New(long)))
	require.NoError(t, s.pipeline.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "acme", Note: long[:200]}))
	p := s.open(t, browser)
	p.do(chromedp.EmulateViewport(360, 640))
	eval[chromedp.Void](p, `document.querySelectorAll("details").forEach((d) => d.open = true)`)
	const overflowing = `[...document.querySelectorAll("body *")].filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML.slice(0, 80))`
	assert.Empty(t, eval[[]string](p, overflowing))
	assert.LessOrEqual(t, eval[int](p, `document.documentElement.scrollWidth`), 360)

	p.tabTo("[data-key=hold]")
	p.press(kb.Enter)
	assert.Empty(t, eval[[]string](p, overflowing))

	const background = `getComputedStyle(document.body).backgroundColor`
	p.setColorScheme("light")
	light := eval[string](p, background)
	p.setColorScheme("dark")
	assert.NotEqual(t, light, eval[string](p, background))
}

func hostileText(t *testing.T, browser context.Context) {
	const markup = `"><img src=x onerror=console.log(1)></script><script>console.log(2)</script>`
	const odd = "a\u202eb\x00\xff https://ana:hunter2@example.test/?sig=hunter2"
	s := newSite(t, markup, markup, odd)
	p := s.open(t, browser)
	require.Error(t, s.call(markup, errors.New(markup)))
	p.awaitText(".events", markup)
	assert.Equal(t, markup, p.text(".pipeline h2"))
	assert.Contains(t, p.text(".states"), `a\u202eb\x00\xff https://example.test/?…`)

	// A key that is not shown as it is can still be held.
	p.tabTo(holdButton("example.test/?…"))
	p.press(kb.Enter)
	p.tabTo("[name=note]")
	p.press(markup + kb.Enter)
	p.awaitText(".holds .note", markup)
	require.ErrorIs(t, s.call(odd, nil), outcome.ErrRejected)
	assert.Zero(t, p.count("img"))
	assert.Equal(t, 1, p.count("script"))
	assert.NotContains(t, eval[string](p, `document.documentElement.outerHTML`), "hunter2")
}

func crossOriginForm(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><link rel="icon" href="data:,"><form method="post" action=%q>
			<input name="action" value="hold_open"><input name="key" value="acme"><button>Send</button></form>`, s.url)
	}))
	t.Cleanup(other.Close)
	p := openTab(t, browser, other.URL, other.URL, s.server.URL)
	p.expected = []string{"403", "404", "favicon"}
	p.do(chromedp.Click(chromedp.CSS("button")))
	p.awaitText("body", "another origin")
	assert.NoError(t, s.call("acme", nil))
}

func behindAProxy(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", tenants(25)...)
	backend, err := url.Parse(s.server.URL)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/ops/orders/", http.StripPrefix("/ops/orders", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(backend) }}))
	proxy := httptest.NewServer(mux)
	t.Cleanup(proxy.Close)

	p := openTab(t, browser, proxy.URL+"/ops/orders/debug/holdfast", proxy.URL)
	p.do(chromedp.Click(chromedp.CSS("[rel=next]")), chromedp.Click(chromedp.CSS(holdButton("tenant-00024"))), chromedp.Click(chromedp.CSS("dialog .primary")))
	p.awaitText(".holds", "tenant-00024")
	require.ErrorIs(t, s.call("tenant-00024", nil), outcome.ErrRejected)
	p.click(".holds button")
	p.await(`!document.querySelector(".holds")`)
	require.NoError(t, s.call("tenant-00024", nil))
	assert.Equal(t, "/ops/orders/debug/holdfast", eval[string](p, `location.pathname`))
}

func withoutScript(t *testing.T, browser context.Context) {
	s := newSite(t, "orders", "acme", "zenith")
	require.NoError(t, s.pipeline.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "acme"}))
	p := s.open(t, browser)
	_, err := chromedp.Call(p.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(t, err)
	p.do(chromedp.Reload())
	require.Equal(t, 1, p.count("#pause[hidden]"))

	p.tabTo("#filter")
	p.press("zen" + kb.Enter)
	p.await(`location.search === "?q=zen" && document.querySelector("footer")`)
	p.tabTo(".holds button")
	p.press(kb.Enter)
	p.await(`document.querySelector("footer") && !document.querySelector(".holds")`)
	assert.Equal(t, s.url+"?q=zen", run(p, chromedp.Location()))
	assert.NoError(t, s.call("acme", nil))
}
