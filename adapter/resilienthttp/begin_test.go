package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestAClientMayLeaveOnceTheResponseHasBegun(t *testing.T) {
	large := strings.Repeat("x", 40<<10)
	for name, c := range map[string]struct {
		answer func(http.ResponseWriter)
		began  bool
	}{
		"nothing":       {func(http.ResponseWriter) {}, false},
		"a small write": {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "buffered") }, false},
		"a large write": {func(w http.ResponseWriter) { _, _ = w.Write([]byte(large)) }, true},
		"a copy":        {func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(large)) }, true},
		"a flush":       {func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }, true},
		"a flushed 500": {func(w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError); w.(http.Flusher).Flush() }, false},
	} {
		ctx, leave := context.WithCancel(t.Context())
		var failure error
		mwGet(ctx, mwWrap(t, nil, func(w http.ResponseWriter, _ *http.Request) { c.answer(w); leave() },
			telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) { failure = e.Err })))
		assert.Equal(t, c.began, failure == nil, name)
	}
}

func TestTheLimiterIsToldOfAHandlersStatus(t *testing.T) {
	for status, want := range map[int]outcome.Kind{200: outcome.KindAnswered, 404: outcome.KindAnswered, 500: outcome.KindFailed, 503: outcome.KindOverloaded} {
		var got []outcome.Kind
		l := mwLimiterFunc(func() (limiter.Permit, error) {
			return limiter.NewPermit(func(r limiter.Result) { got = append(got, r) }), nil
		})
		w := mwGet(t.Context(), mwWrap(t, l, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			w.(http.Flusher).Flush()
		}))
		assert.Equal(t, status, w.Code)
		assert.Equal(t, []outcome.Kind{want}, got)
	}
}

func TestTheLifeOfAStreamIsNotLatency(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter) io.Closer{
		"flush": func(w http.ResponseWriter) io.Closer { w.(http.Flusher).Flush(); return nil },
		"hijack": func(w http.ResponseWriter) io.Closer {
			conn, _, _ := w.(http.Hijacker).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n")
			return conn
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := limiter.AdaptiveDefaults()
			opts.MaxLatency = 500 * time.Millisecond
			s := inMemory(t, handledBy(mwWrap(t, limiter.NewAdaptive(opts), func(w http.ResponseWriter, r *http.Request) {
				life, _ := time.ParseDuration(r.URL.RawQuery)
				time.Sleep(10 * time.Millisecond)
				conn := begin(w)
				time.Sleep(life)
				if conn != nil {
					_ = conn.Close()
				}
			})))
			var (
				wg   sync.WaitGroup
				late atomic.Int32
			)
			for i := range 600 {
				life, gap := 300*time.Millisecond, 150*time.Millisecond
				if i >= 150 {
					life, gap = 30*life, gap/3
				}
				wg.Go(func() {
					start := time.Now()
					_, err := fetch(s.base, get(t, s.url+"/events?"+life.String()))
					if took := time.Since(start); err != nil || took < life || took > life+20*time.Millisecond {
						late.Add(1)
					}
				})
				time.Sleep(gap)
			}
			wg.Wait()
			assert.Zero(t, late.Load(), "%s: streams were refused or queued", name)
		})
	}
}
