package adminpage

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds each step. It is long, since it matters only on a machine that is overloaded.
const patience = 90 * time.Second

// startBrowser returns the context of a Chromium that can reach nothing but 127.0.0.1.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("HOLDFAST_REQUIRE_SERVERS") != "1" {
		t.Skip("chromium is not installed; Debian's package chromium has it")
	}
	require.NoError(t, err, "HOLDFAST_REQUIRE_SERVERS is 1")
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stopAllocator)
	ctx, stop := chromedp.NewContext(ctx)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

// tab is one page in the browser.
type tab struct {
	t   *testing.T
	ctx context.Context
	// expected are parts of the console messages that the test brings about.
	expected []string
}

// openTab opens url. The test fails if the tab writes to the console, as it does for an exception or
// a breach of the page's policy, or if it requests anything but origins.
func openTab(t *testing.T, browser context.Context, url string, origins ...string) *tab {
	t.Helper()
	ctx, stop := chromedp.NewContext(browser)
	require.NoError(t, chromedp.Do(ctx))
	p := &tab{t: t, ctx: ctx}

	var (
		readers            sync.WaitGroup
		messages, requests []string
	)
	console, sent := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	readers.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			messages = append(messages, m.Text)
		}
	})
	readers.Go(func() {
		for e, err := range sent {
			if err != nil {
				return
			}
			requests = append(requests, e.Request.URL)
		}
	})
	t.Cleanup(func() {
		stop()
		readers.Wait()
		assert.Empty(t, slices.DeleteFunc(messages, func(m string) bool {
			return slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(m, part) })
		}), "console messages")
		assert.NotEmpty(t, requests)
		assert.Empty(t, slices.DeleteFunc(requests, func(url string) bool {
			return url == "data:," || slices.ContainsFunc(origins, func(origin string) bool { return strings.HasPrefix(url, origin+"/") })
		}), "requests to other origins")
	})
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return p
}

func run[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(p.t, err)
	return result
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, chromedp.Steps(steps...))
}

func eval[T any](p *tab, format string, args ...any) T {
	p.t.Helper()
	return run(p, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// await returns once the expression is true. An error, as during a navigation, counts as false.
func (p *tab) await(format string, args ...any) {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	for {
		ok, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if ok {
			return
		}
		if ctx.Err() != nil {
			require.Failf(p.t, "never true", "%s: %v\n%.3000s", expression, err, p.text("body"))
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func (p *tab) awaitText(selector, text string) {
	p.t.Helper()
	p.await(`document.querySelector(%q).innerText.includes(%q)`, selector, text)
}

func (p *tab) text(selector string) string {
	p.t.Helper()
	return eval[string](p, `document.querySelector(%q).innerText`, selector)
}

func (p *tab) count(selector string) int {
	p.t.Helper()
	return eval[int](p, `document.querySelectorAll(%q).length`, selector)
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

func (p *tab) hasFocus(selector string) bool {
	p.t.Helper()
	return eval[bool](p, `document.activeElement.matches(%q)`, selector)
}

// tabTo presses Tab until the focus is on a match of the selector.
func (p *tab) tabTo(selector string) {
	p.t.Helper()
	for range 100 {
		if p.hasFocus(selector) {
			return
		}
		p.press(kb.Tab)
	}
	require.Failf(p.t, "out of the keyboard's reach", "%s", selector)
}

func (p *tab) setColorScheme(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(p.t, err)
}
