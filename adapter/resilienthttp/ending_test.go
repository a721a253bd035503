package resilienthttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// watchEnding returns a transport that follows each body to its end, as a balancer does.
//
//nolint:bodyclose // The responses are passed on.
func watchEnding(t *testing.T, opts options) (http.RoundTripper, <-chan error) {
	endings := make(chan error, 1)
	opts.Pipeline = pipelineOf(pipeline.StrategyFunc[*http.Response](func(ctx pipeline.Context, next pipeline.Next[*http.Response]) outcome.Outcome[*http.Response] {
		out := next.Call(ctx)
		pipeline.LeaseOf(ctx, out).OnEnd(func(e pipeline.Ending) { endings <- e.Err })
		return out
	}))
	return newTransport(t, opts), endings
}

func TestALeaseSaysWhoEndedAStalledBody(t *testing.T) {
	for name, c := range map[string]struct {
		idle, clientTimeout, deadline time.Duration
		leave                         func(io.Closer, context.CancelCauseFunc)
		want                          error
	}{
		"idle":             {idle: time.Second, want: context.DeadlineExceeded},
		"deadline":         {deadline: time.Second, want: context.DeadlineExceeded},
		"client's timeout": {clientTimeout: time.Second, want: context.DeadlineExceeded},
		"closed in a Read": {leave: func(b io.Closer, _ context.CancelCauseFunc) { _ = b.Close() }, want: context.Canceled},
		"with a cause":     {leave: func(_ io.Closer, cancel context.CancelCauseFunc) { cancel(errors.New("bored")) }, want: context.Canceled},
	} {
		for range 20 { // The Read races with the end of the context.
			synctest.Test(t, func(t *testing.T) {
				s := inMemory(t, stallAfter("start"))
				rt, endings := watchEnding(t, options{Base: s.base, IdleTimeout: c.idle})
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				if c.deadline > 0 {
					timed, stop := context.WithTimeout(ctx, c.deadline)
					defer stop()
					ctx = timed
				}
				client := http.Client{Transport: rt, Timeout: c.clientTimeout}
				resp, err := client.Do(get(t, s.url).WithContext(ctx))
				require.NoError(t, err)
				defer func() { _ = resp.Body.Close() }()
				if c.leave != nil {
					time.AfterFunc(time.Second, func() { c.leave(resp.Body, cancel) })
				}
				_, err = io.ReadAll(resp.Body)
				require.Error(t, err, name)
				ending := <-endings
				require.ErrorIs(t, ending, c.want, name)
				assert.Equal(t, c.idle > 0, errors.As(ending, new(*outcome.TimeoutError)), name)
			})
		}
	}
}

func TestABodyThatIsClosedAfterItsLastByteHasEndedWell(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s := loopback(t, http2, func(_ int, w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "all") })
		rt, endings := watchEnding(t, options{Base: s.base})
		resp, err := rt.RoundTrip(get(t, s.url))
		require.NoError(t, err)
		_, err = io.ReadFull(resp.Body, make([]byte, len("all")))
		require.NoError(t, errors.Join(err, resp.Body.Close()))
		assert.NoError(t, <-endings)
	})
}

func TestAWatchedResponseHasItsTrailer(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s := loopback(t, http2, func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Sum", "7")
		})
		rt, endings := watchEnding(t, options{Base: s.base})
		resp, err := rt.RoundTrip(get(t, s.url))
		require.NoError(t, err)
		_, err = io.ReadAll(resp.Body)
		require.NoError(t, errors.Join(err, resp.Body.Close(), <-endings))
		assert.Equal(t, "7", resp.Trailer.Get("Sum"))
	})
}

func TestTheLeaseOfADroppedBodyEnds(t *testing.T) {
	bothProtocols(t, func(t *testing.T, http2 bool) {
		s := loopback(t, http2, stallAfter("start"))
		rt, endings := watchEnding(t, options{Base: s.base})
		resp, err := rt.RoundTrip(get(t, s.url)) //nolint:bodyclose // That is the test.
		require.NoError(t, err)
		body := resp.Body
		runtime.GC()
		runtime.GC()
		assert.Empty(t, endings, "the caller still has it")
		runtime.KeepAlive(body)
		require.Eventually(t, func() bool { runtime.GC(); return len(endings) > 0 }, 10*time.Second, time.Millisecond)
		assert.ErrorIs(t, <-endings, context.Canceled)
	})
}
