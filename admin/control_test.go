package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

func TestHoldIsListedReportedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := withControls()
		opts.History = NewHistory()
		p := keyed(heardBy(opts.History, "orders"), "acme", "zenith")
		c := newClient(t, opts, p)

		assert.Equal(t, "orders › acme: held open for 5m\n", c.mustPost("action=hold_open&pipeline=orders&key=acme&for=5m&note=ana"))
		assert.Contains(t, whats(c.json("").Pipelines[0].History.Changes), "hold started")
		require.ErrorIs(t, call(p, "acme", nil), outcome.ErrRejected)
		require.NoError(t, call(p, "zenith", nil))

		time.Sleep(2 * time.Minute)
		holds := c.json("").Holds
		require.Len(t, holds, 1)
		assert.Equal(t, "orders › breaker › acme", holds[0].Label())
		assert.Equal(t, "ana", holds[0].Note)
		assert.Contains(t, c.page(""), "3m left")

		time.Sleep(3 * time.Minute)
		synctest.Wait()
		assert.Empty(t, c.json("").Holds)
		assert.NoError(t, call(p, "acme", nil))
	})
}

func TestHoldClosedAndRelease(t *testing.T) {
	p := keyed(pipeline.Options{}, "acme")
	c := newClient(t, withControls(), p)
	assert.Equal(t, "unnamed pipeline › acme: held closed until released\n", c.mustPost("action=hold_closed&key=acme"))
	for range 3 {
		require.NotErrorIs(t, call(p, "acme", errDown), outcome.ErrRejected)
	}
	c.mustPost("action=release&id=" + c.json("").Holds[0].ID)
	require.ErrorIs(t, call(p, "acme", errDown), errDown)
	assert.ErrorIs(t, call(p, "acme", nil), outcome.ErrRejected)
}

func TestRetriesOffAndOn(t *testing.T) {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[int]{MaxRetryAttempts: 2})))
	attempts := func() (n int) {
		_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { n++; return 0, errDown })
		return n
	}
	c := newClient(t, withControls(), p)
	c.mustPost("action=retries_off")
	assert.Equal(t, 1, attempts())
	c.mustPost("action=retries_on&id=" + c.json("").Holds[0].ID)
	assert.Equal(t, 3, attempts())
}

func TestRefusedCommandsChangeNothing(t *testing.T) {
	const good = "action=hold_open&key=acme"
	opts := Options{Controls: true, Authorize: func(r *http.Request) bool { return r.Header.Get("X-Role") != "guest" }}
	c := newClient(t, opts, keyed(pipeline.Options{Name: "orders"}, "acme"))
	state := c.json("").states()[0].ID
	for _, test := range []struct {
		form    string
		headers []string
		status  int
		want    string
	}{
		{good, []string{"X-Role", "guest"}, 403, "not authorized"},
		{good, []string{"Sec-Fetch-Site", "cross-site"}, 403, "another origin"},
		{good, []string{"Sec-Fetch-Site", "same-site"}, 403, "another origin"},
		{good, []string{"Origin", "https://other.test"}, 403, "another origin"},
		{`{"action":"hold_open"}`, []string{"Content-Type", typeJSON}, 415, "must be a form"},
		{good + "&note=" + strings.Repeat("x", maxFormBytes), nil, 413, "over 16384 bytes"},
		{good + "&note=" + strings.Repeat("x", 201), nil, 400, "the limit is 200"},
		{good + "&seen=", nil, 400, "seen must be"},
		{good + "&seen=1a", nil, 409, "has changed since you saw it"},
		{good + "&confirm=no", nil, 400, "confirm must be yes"},
		{good + "&note=%zz", nil, 400, "not URL-encoded"},
		{good + "&duration=5m", nil, 400, `"duration" is not a field`},
		{good + "&key=zenith", nil, 400, "more than once"},
		{good + "&for=5", nil, 400, "such as 90s"},
		{good + "&for=0s", nil, 400, "above 0"},
		{good + "&for=-1m", nil, 400, "above 0"},
		{"key=acme", nil, 400, "action must be"},
		{"action=open&key=acme", nil, 400, "action must be"},
		{good + "&id=" + state, nil, 400, "leave out layer and key"},
		{"action=hold_open&pipeline=orders&id=" + state, nil, 400, "leave out pipeline"},
		{"action=hold_open&id=", nil, 404, "nothing has that id"},
		{good + "&pipeline=order", nil, 404, `pipeline="orders"`},
		{good + "&layer=fuse", nil, 404, `the pipeline has "breaker"`},
		{"action=hold_open&key=acm", nil, 404, `the nearest keys are "acme"`},
		{"action=drain&key=acme", nil, 409, "accepts"},
		{"action=release&key=acme", nil, 409, "nothing there is held"},
	} {
		w := c.post(test.form, test.headers...)
		assert.Equal(t, test.status, w.Code, test.want)
		assert.Contains(t, w.Body.String(), test.want)

		var failure requestError
		require.NoError(t, json.Unmarshal(c.post(test.form, append(test.headers, "Accept", typeJSON)...).Body.Bytes(), &failure))
		assert.Contains(t, failure.Text, test.want)
	}
	assert.Equal(t, http.StatusBadRequest, c.do(http.MethodPost, "/?for=5m", good, "Content-Type", typeForm).Code)
	assert.Equal(t, http.StatusOK, c.do(http.MethodGet, "/?"+good, "").Code)
	assert.Equal(t, http.StatusMethodNotAllowed, c.do(http.MethodPut, "/", good, "Content-Type", typeForm).Code)
	assert.Empty(t, c.json("").Holds)
}

func TestAuthorizeMayReadTheForm(t *testing.T) {
	opts := Options{Controls: true, Authorize: func(r *http.Request) bool { return r.PostFormValue("action") != "hold_closed" }}
	c := newClient(t, opts, keyed(pipeline.Options{}, "acme"))
	assert.Equal(t, http.StatusForbidden, c.post("action=hold_closed&key=acme").Code)
	c.mustPost("action=hold_open&key=acme")
}

func TestBrowserIsSentBackToItsQuery(t *testing.T) {
	c := newClient(t, withControls(), keyed(pipeline.Options{}, "acme"))
	w := c.do(http.MethodPost, "//other.test/x?q=//other.test", "action=hold_open&key=acme", "Content-Type", typeForm, "Accept", typeHTML)
	assert.Equal(t, http.StatusSeeOther, w.Code)
	assert.Equal(t, "?q=%2F%2Fother.test", w.Header().Get("Location"))
}

func TestPipelinesOfOneNameStayAddressable(t *testing.T) {
	first, second, eu := keyed(pipeline.Options{Name: "api"}, "a"), keyed(pipeline.Options{Name: "api"}, "a"), keyed(pipeline.Options{Name: "api", Instance: "eu"}, "a")
	both := sourceFunc(func() inspect.Snapshot {
		return inspect.Snapshot{Pipelines: append(first.Snapshot().Pipelines, second.Snapshot().Pipelines...)}
	})
	c := newClient(t, withControls(), both, eu, first)

	w := c.post("action=hold_open&pipeline=api&key=a", "Accept", typeJSON)
	require.Equal(t, http.StatusConflict, w.Code)
	var failure requestError
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &failure))
	require.Len(t, failure.Candidates, 4)
	assert.Contains(t, failure.Text, `pipeline="api" instance="eu" (source 2, id=`+failure.Candidates[2].ID)

	c.mustPost("action=hold_open&key=a&id=" + failure.Candidates[1].ID)
	require.ErrorIs(t, call(second, "a", nil), outcome.ErrRejected)
	require.NoError(t, call(eu, "a", nil))
	c.mustPost("action=hold_open&pipeline=api&instance=eu&key=a")
	require.ErrorIs(t, call(eu, "a", nil), outcome.ErrRejected)
	assert.NoError(t, call(first, "a", nil))
}

func TestPanicInAControlIsAnError(t *testing.T) {
	listener := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
		if e.Name == telemetry.OnHoldStarted {
			panic("hunter2")
		}
	})
	w := newClient(t, withControls(), keyed(pipeline.Options{Listeners: []telemetry.Listener{listener}})).post("action=hold_open")
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.NotContains(t, w.Body.String(), "hunter2")
}

func TestCustomAction(t *testing.T) {
	var got inspect.Command
	p := withKeys("custom", "a")
	p.Layers[0].States[0].Actions = []inspect.Action{"freeze"}
	p.Control = func(_ context.Context, c inspect.Command) error { got = c; return nil }
	c := newClient(t, withControls(), fixed(p))
	assert.Contains(t, c.page(""), "freeze…")
	c.mustPost("action=freeze&key=a")
	assert.Equal(t, inspect.Command{Action: "freeze", Layer: "fuse", Key: "a"}, got)
}

func TestHoldAndIDOutlastAReload(t *testing.T) {
	opts := withControls()
	opts.History = NewHistory()
	r, err := registry.New(heardBy(opts.History, "config"))
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {orders: [breaker: {break_duration: 5s}]}}")))
	orders, err := registry.Get(r, "orders", registry.Handling[int]{})
	require.NoError(t, err)
	c := newClient(t, opts, r)
	c.mustPost("action=hold_open&pipeline=orders")
	id := c.json("").Holds[0].ID

	require.NoError(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {added: [], orders: [breaker: {break_duration: 9s}]}}")))
	require.Error(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {orders: [braker: {}]}}")))
	require.ErrorIs(t, call(orders, "", nil), outcome.ErrRejected)
	events := c.json("").Events
	require.Equal(t, []string{"reload failed", "reload"}, whats(events))
	assert.EqualValues(t, 2, events[1].Count)
	assert.Contains(t, c.page(""), "braker")

	c.mustPost("action=release&id=" + id)
	assert.NoError(t, call(orders, "", nil))
}

func TestAdaptersOverLoopback(t *testing.T) {
	opts := withControls()
	opts.History = NewHistory()
	listeners := []telemetry.Listener{opts.History}
	middleware, err := resilienthttp.NewMiddleware(resilienthttp.ServerOptions{Name: "server", Listeners: listeners})
	require.NoError(t, err)
	backend := func(hits *atomic.Int64) string {
		s := httptest.NewServer(middleware.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) })))
		t.Cleanup(s.Close)
		return s.URL
	}
	var direct, east, west atomic.Int64
	// The service's host is an address of the test's own too, so that a mistake looks up no name.
	directURL, serviceURL, eastURL := backend(&direct), backend(&direct), backend(&east)
	service := strings.TrimPrefix(serviceURL, "http://")
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{
		Name: "api", Listeners: listeners, Services: map[string]resilienthttp.Service{service: {URLs: []string{eastURL, backend(&west)}}},
	})
	require.NoError(t, err)
	get := func(target string) error {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
		require.NoError(t, err)
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	c := newClient(t, opts, transport, middleware)
	require.NoError(t, get(directURL))

	// The real key has a scheme.
	w := c.post("action=hold_open&pipeline=api&instance=&key=" + strings.TrimPrefix(directURL, "http://"))
	assert.Equal(t, http.StatusNotFound, w.Code)
	assert.Contains(t, w.Body.String(), `nearest keys are "`+directURL)
	c.mustPost("action=hold_open&pipeline=api&instance=&key=" + directURL)
	require.ErrorIs(t, get(directURL), outcome.ErrRejected)

	c.mustPost(url.Values{"action": {"drain"}, "instance": {service}, "key": {eastURL}}.Encode())
	for range 10 {
		require.NoError(t, get(serviceURL))
	}
	assert.Equal(t, []int64{1, 0, 10}, []int64{direct.Load(), east.Load(), west.Load()})
	assert.EqualValues(t, 10, c.json("instance=" + service).Pipelines[0].History.Total.Succeeded)
	assert.NotNil(t, c.json("pipeline=server").Pipelines[0].History)
}

func TestOfCommandsThatSawTheSameStateOnlyOnePasses(t *testing.T) {
	p := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(standard.Defaults[int]())))
	for _, action := range []string{"hold_open", "retries_off"} {
		c := newClient(t, withControls(), fixed(p.Snapshot().Pipelines...)) // Only the check at the change itself can tell.
		var (
			passed atomic.Int64
			group  sync.WaitGroup
		)
		for range 8 {
			group.Go(func() {
				w := c.post("seen=none&action="+action, "Accept", typeJSON)
				if w.Code == http.StatusOK {
					passed.Add(1)
					return
				}
				assert.Equal(t, http.StatusConflict, w.Code)
				assert.Contains(t, w.Body.String(), `"changed":true`)
			})
		}
		group.Wait()
		assert.EqualValues(t, 1, passed.Load(), action)
	}
}

func TestAChangeKeepsANoteThatIsShownRedacted(t *testing.T) {
	opts := withControls()
	opts.Redact = strings.NewReplacer("ana", "[name]").Replace
	p := keyed(pipeline.Options{}, "acme")
	c := newClient(t, opts, p)
	c.mustPost("action=hold_closed&key=acme&note=ana")
	hold := c.json("").Holds[0]
	c.mustPost(url.Values{"action": {"hold_closed"}, "id": {hold.ID}, "seen": {hold.Seen}, "note": {hold.Note}, "for": {"1h"}}.Encode())
	assert.Equal(t, "ana", p.Snapshot().Pipelines[0].Layers[0].States[0].Hold.Note)
}

func TestRetriesOffIsOnlyForARetryOrAHedge(t *testing.T) {
	for layer, offered := range map[string]bool{
		"retry: {}": true, "hedge: {}": true, "standard: {}": true, "retry: {max_retry_attempts: 0}": false, "breaker: {}": false,
	} {
		r, err := registry.New(pipeline.Options{})
		require.NoError(t, err)
		require.NoError(t, r.Load(t.Context(), []byte("{version: 1, pipelines: {p: ["+layer+"]}}")))
		c := newClient(t, withControls(), r)
		assert.Equal(t, offered, strings.Contains(c.page(""), "Turn retries off"), layer)
		assert.Equal(t, offered, c.post("action=retries_off").Code == http.StatusOK, layer)
		c.mustPost("action=retries_off&confirm=yes")
	}
}

func TestAKeyFromARequestIsFoundAndHeldByItsFullTextButNeverRepeated(t *testing.T) {
	const key = "sk-hunter2"
	opts := withControls()
	opts.History = NewHistory()
	circuits := breaker.NewCircuits(breaker.CircuitsOptions{MaxKeys: 10, Key: func(ctx context.Context) string {
		pipeline.KeyFromRequest(ctx)
		return ctx.Value(tenantKey{}).(string)
	}})
	p := pipeline.Must(pipeline.New(heardBy(opts.History, "p"), breaker.New(breaker.Options[int]{Circuits: circuits, ConsecutiveFailures: 1, BreakDuration: time.Hour})))
	require.NoError(t, call(p, key, nil))
	require.NoError(t, call(p, "other", nil))
	c := newClient(t, opts, p)

	answers := c.mustPost("action=hold_open&key=" + key)
	require.ErrorIs(t, call(p, key, nil), outcome.ErrRejected)
	found := c.json("q=" + key)
	assert.Equal(t, []string{redact.Fingerprint(key)}, found.keys())
	assert.Len(t, found.Pipelines[0].History.Refusals, 1)
	answers += c.get("q="+key, typeHTML) + c.get("q="+key, typeJSON) + c.post("action=hold_open&key="+key+"x").Body.String()
	assert.NotContains(t, answers, "hunter2")
}
