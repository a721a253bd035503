package admin

import (
	"encoding/json"
	"math"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
)

func TestNewHandlerReportsEveryProblem(t *testing.T) {
	_, err := NewHandler(Options{Controls: true}, fixed(), nil, (*pipeline.Pipeline[int])(nil))
	require.EqualError(t, err, "admin: Authorize is nil: must be set with Controls\nsource 2 is nil\nsource 3 is nil")
}

func TestZeroOptionsGiveAReadOnlyPage(t *testing.T) {
	assert.Contains(t, newClient(t, Options{}).page(""), "There are no pipelines")

	c := newClient(t, Options{}, keyed(pipeline.Options{}, "acme"))
	assert.Contains(t, c.page(""), "admin.NewHistory()")
	assert.NotContains(t, c.page(""), "<button")
	w := c.post("action=hold_open&key=acme")
	assert.Equal(t, http.StatusMethodNotAllowed, w.Code)
	assert.Equal(t, "GET, HEAD", w.Header().Get("Allow"))
	assert.Empty(t, c.json("").Holds)
}

func TestAcceptPicksTheFormat(t *testing.T) {
	c := newClient(t, Options{})
	for accept, want := range map[string]string{
		"":                                  typeHTML,
		"*/*":                               typeHTML,
		";;,":                               typeHTML,
		"application/json":                  typeJSON,
		"Application/JSON; charset=utf-8":   typeJSON,
		"application/json, text/plain, */*": typeJSON,
		"text/html;q=0.5, application/json": typeJSON,
		"text/html, application/json;q=0.9": typeHTML,
		"application/json;q=0":              typeHTML,
	} {
		header := c.do(http.MethodGet, "/any/path/", "", "Accept", accept).Header()
		assert.Contains(t, header.Get("Content-Type"), want, accept)
		assert.Equal(t, "Accept", header.Get("Vary"))
	}
}

func TestEveryAnswerHasTheProtectiveHeaders(t *testing.T) {
	c := newClient(t, withControls())
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
		header := c.do(method, "/", "").Header()
		assert.Equal(t, "no-store", header.Get("Cache-Control"), method)
		assert.Equal(t, "nosniff", header.Get("X-Content-Type-Options"), method)
		assert.Regexp(t, `^default-src 'none'.*frame-ancestors 'none'`, header.Get("Content-Security-Policy"))
		assert.NotContains(t, header.Get("Content-Security-Policy"), "unsafe")
	}
}

func TestPolicyAllowsTheInlineStyleAndScript(t *testing.T) {
	w := newClient(t, Options{}).do(http.MethodGet, "/", "")
	inline := regexp.MustCompile(`(?s)<(style|script)>(.*?)</(?:style|script)>`).FindAllStringSubmatch(w.Body.String(), -1)
	require.Len(t, inline, 2)
	for _, m := range inline {
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), m[1]+"-src "+hashSource(m[2]))
	}
}

func TestLinksAreOnlyQueries(t *testing.T) {
	c := newClient(t, withControls(), fixed(withKeys("a", numbered("k%d", 50)...), withKeys("//b")))
	links := regexp.MustCompile(` (?:href|src|action)="([^"]*)"`).FindAllStringSubmatch(c.get("offset=20", typeHTML), -1)
	require.Greater(t, len(links), 4)
	for _, m := range links {
		assert.Regexp(t, `^(\?|data:,$)`, m[1])
	}
}

func TestPanickingSourceLeavesTheOthers(t *testing.T) {
	c := newClient(t, withControls(), sourceFunc(func() inspect.Snapshot { panic("hunter2") }), fixed(withKeys("sound")))
	a := c.json("")
	assert.Equal(t, []string{"sound"}, a.names())
	assert.Equal(t, []string{"source 1 (admin.sourceFunc) panicked, so its pipelines are missing"}, a.Problems)
	assert.Contains(t, c.page(""), a.Problems[0])
	assert.Contains(t, c.post("action=retries_off&pipeline=lost").Body.String(), a.Problems[0])
}

func TestUnhealthyComesFirst(t *testing.T) {
	healthy, degraded, failing := withKeys("healthy", "a"), withKeys("degraded", "a"), withKeys("failing", "a", "b", "c")
	degraded.Hold = &inspect.Hold{Action: inspect.RetriesOff}
	failing.Layers[0].States[1].Health, failing.Layers[0].States[2].Health = inspect.Degraded, inspect.Failing
	c := newClient(t, Options{}, fixed(healthy, degraded), fixed(failing))

	a := c.json("")
	assert.Equal(t, []string{"failing", "degraded", "healthy"}, a.names())
	assert.Equal(t, []string{"c", "b", "a"}, a.keys())
	assert.Equal(t, "a", failing.Layers[0].States[0].Key, "the source's slice was sorted")
	assert.Regexp(t, `(?s)Held by hand.*pipeline failing.*pipeline degraded.*pipeline healthy`, c.page(""))

	none := c.json("q=nothing")
	assert.Empty(t, none.Pipelines)
	assert.Len(t, none.Holds, 1)
	assert.Equal(t, healthCounts{1, 1, 1}, none.Counts)
}

func detailed() inspect.Pipeline {
	hold := &inspect.Hold{Action: inspect.HoldOpen, Since: time.Unix(1e9, 0).UTC(), Note: "ana"}
	return inspect.Pipeline{
		Name: "orders", Instance: "eu", Hold: hold,
		Bounds:   inspect.Bounds{Calls: 4, Time: 90 * time.Second, Caveats: []string{"a hint may add time"}},
		Warnings: []inspect.Warning{{Layer: "fuse", Field: "MaxWait", Cause: "has no effect"}, {Cause: "is empty"}},
		Layers: []inspect.Layer{{Name: "again", Kind: "retry"}, {
			Name: "fuse", Kind: "breaker", Summary: "break 5s", DryRun: true, Settings: []inspect.Setting{{Name: "BreakDuration", Value: "5s"}},
			States: []inspect.State{{
				Kind: "circuit", Key: "acme", Status: "open", Health: inspect.Failing, Reason: "9 of 10 failed", Hold: hold,
				Readings: []inspect.Reading{{Name: "next_probe_seconds", Value: 2.5}, {Name: "in_flight", Value: 1200}},
				Actions:  []inspect.Action{inspect.HoldOpen},
			}},
		}},
	}
}

func TestJSONDecodesIntoTheSnapshot(t *testing.T) {
	var got inspect.Snapshot
	require.NoError(t, json.Unmarshal([]byte(newClient(t, Options{}, fixed(detailed())).get("", typeJSON)), &got))
	assert.Equal(t, []inspect.Pipeline{detailed()}, got.Pipelines)
}

func TestPageShowsEachDetailInOrder(t *testing.T) {
	page := newClient(t, Options{}, fixed(detailed())).page("")
	for _, want := range []string{
		"Until released", "orders (eu)", "At most 4 calls, within 1m30s", "is empty", "again", "fuse", "dry run", "break 5s", "BreakDuration",
		"MaxWait has no effect", "acme", "next probe <b>2.5s", "in flight <b>1,200", "9 of 10 failed", "a hint may add time",
	} {
		var found bool
		_, page, found = strings.Cut(page, want)
		require.True(t, found, want)
	}
}

func TestOddFiguresDoNotFailTheAnswer(t *testing.T) {
	p := withKeys("odd", "a")
	p.Layers[0].States[0].Health = 7
	p.Layers[0].States[0].Readings = []inspect.Reading{{Name: "ratio", Value: math.NaN()}, {Name: "wait_ms", Value: math.Inf(1)}}
	c := newClient(t, Options{}, fixed(p))
	assert.Equal(t, inspect.Failing, c.json("").states()[0].Health)
	assert.Contains(t, c.get("", typeJSON), `"value":null`)
	assert.Contains(t, c.page(""), "wait ms <b>+Inf")
}

func TestTenThousandKeys(t *testing.T) {
	p := keyed(pipeline.Options{Name: "orders"}, numbered("tenant-%05d", 10_000)...)
	require.Error(t, call(p, "tenant-07777", errDown))
	c := newClient(t, withControls(), p)

	assert.Less(t, len(c.get("", typeHTML)), 50_000)
	assert.Contains(t, c.page(""), "Showing 20 of 10,000")
	assert.Equal(t, []string{"tenant-07777", "tenant-00000"}, c.json("limit=2").keys())
	assert.Equal(t, []string{"tenant-09999"}, c.json("offset=9999&limit=all").keys())
	assert.Len(t, c.json("limit=all").keys(), 10_000)
	assert.Contains(t, c.page("limit=all"), "Showing 500 of 10,000")

	second := c.page("q=TENANT-099&offset=20")
	assert.Contains(t, second, "Showing 21–40 of 100 that match, out of 10,000")
	assert.Contains(t, second, `href="?instance=&layer=breaker&offset=40&pipeline=orders&q=TENANT-099"`)
	assert.Contains(t, c.page("offset=9223372036854775807"), "offset=9980", "a page past the end leads back")
}

func TestManyPipelinesAreListedButNotAllShown(t *testing.T) {
	c := newClient(t, Options{}, fixed(mapped(numbered("p%d", 100), func(name string) inspect.Pipeline { return withKeys(name, "a") })...))
	assert.Equal(t, maxPagePipelines, strings.Count(c.page(""), "card pipeline"))
	assert.Contains(t, c.page(""), "pipeline=p99")
	assert.Len(t, c.json("").Pipelines, 100)
}

func TestQuerySelects(t *testing.T) {
	c := newClient(t, Options{}, fixed(detailed(), withKeys("", "zenith"), withKeys("billing", "acme", "zenith")))
	for query, want := range map[string][]string{
		"q=ACME":             {"orders", "billing"},
		"q=open":             {"orders"},
		"q=failing":          {"orders"},
		"q=retry":            {"orders"},
		"q=+bill+":           {"billing"},
		"pipeline=":          {""},
		"instance=eu":        {"orders"},
		"layer=again":        {"orders"},
		"pipeline=bill":      {},
		"pipeline=&q=orders": {},
	} {
		assert.Equal(t, want, c.json(query).names(), query)
	}
	assert.Equal(t, []string{"acme", "zenith"}, c.json("q=bill").keys())
	for _, query := range []string{"limit=0", "limit=many", "offset=-1", "offset=99999999999999999999"} {
		assert.Equal(t, http.StatusBadRequest, c.do(http.MethodGet, "/?"+query, "").Code, query)
	}
}

func TestFormats(t *testing.T) {
	assert.Equal(t, []string{"0", "999", "-100", "-1,000", "1,234,567"}, mapped([]int{0, 999, -100, -1000, 1234567}, options.Count))
	assert.Equal(t, []string{"0.125", "12.3", "1,235", "1e+20"}, mapped([]number{0.125, 12.345, 1234.6, 1e20}, number.String))
	assert.Equal(t, []string{"0s", "1.23ms", "12.3s", "1m30s", "10m", "1h", "1h10m"}, mapped([]time.Duration{
		0, 1234567, 12345 * time.Millisecond, 90100 * time.Millisecond, 10 * time.Minute, time.Hour, 70 * time.Minute,
	}, formatDuration))
}

func BenchmarkTenThousandKeys(b *testing.B) {
	c := newClient(b, withControls(), keyed(pipeline.Options{Name: "orders"}, numbered("https://host-%05d.example.test:443", 10_000)...))
	for _, each := range [][3]string{{"page", "", typeHTML}, {"filter", "q=0999", typeHTML}, {"everything", "limit=all", typeJSON}} {
		b.Run(each[0], func(b *testing.B) {
			var size int
			for b.Loop() {
				size = len(c.get(each[1], each[2]))
			}
			b.ReportMetric(float64(size), "bytes")
		})
	}
}

func TestAnExactKeyComesFirst(t *testing.T) {
	other := withKeys("billing", "bookstore")
	other.Layers[0].States[0].Health = inspect.Failing
	c := newClient(t, Options{}, fixed(other, withKeys("storefront", append(numbered("k%d", 100), "store")...)))
	found := c.json("q=Store")
	assert.Equal(t, []string{"storefront", "billing"}, found.names())
	assert.Equal(t, "store", found.keys()[0])
}

func TestTheFilterFindsWhatIsHeld(t *testing.T) {
	drained, off := withKeys("one", "a", "b"), withKeys("two", "a")
	drained.Layers[0].States[1].Hold, off.Hold = &inspect.Hold{Action: inspect.Drain, Note: "ana"}, &inspect.Hold{Action: inspect.RetriesOff}
	c := newClient(t, Options{}, fixed(drained, off, withKeys("three", "a")))
	assert.ElementsMatch(t, []string{"one", "two"}, c.json("q=held").names())
	assert.Equal(t, []string{"b"}, c.json("q=held&pipeline=one").keys())
	assert.Equal(t, []string{"b"}, c.json("q=ana").keys())
}
