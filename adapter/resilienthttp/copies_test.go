package resilienthttp_test

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/hedge"
)

// slowWriter takes a second over the first request. It refuses the others while that one runs,
// and afterwards too unless it can replay its answer.
func slowWriter(refusal int, replays bool) script {
	var done atomic.Bool
	return func(n int, w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if n == 1 {
			time.Sleep(time.Second)
			done.Store(true)
		} else if !replays || !done.Load() {
			w.WriteHeader(refusal)
			_, _ = io.WriteString(w, "refused")
			return
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, "created")
	}
}

func write(t *testing.T, method, url, header string) *http.Request {
	req := post(t, url)
	req.Method = method
	req.Header.Set(header, "1")
	return req
}

func hedged(handles func(arguments) bool) strategy {
	opts := hedge.Defaults[*http.Response]() //nolint:bodyclose // only a type argument
	opts.Delay, opts.ShouldHandle = 100*time.Millisecond, handles
	return hedge.New(opts) //nolint:bodyclose // only a type argument
}

func TestTheRefusalOfAHedgeDoesNotBeatTheRealAnswer(t *testing.T) {
	for _, c := range []struct {
		method, header string
		refusal        int
	}{{"POST", "Idempotency-Key", 409}, {"PUT", "If-Match", 412}, {"PUT", "Name", 409}, {"DELETE", "Name", 404}} {
		for _, handles := range []func(arguments) bool{nil, resilienthttp.Transient} {
			synctest.Test(t, func(t *testing.T) {
				s := inMemory(t, slowWriter(c.refusal, false))
				assert.Equal(t, "created", mustFetch(t, over(t, s.base, hedged(handles)), write(t, c.method, s.url, c.header)), c)
				assert.EqualValues(t, 2, s.requests.Load())
			})
		}
	}
}

func TestARefusalOfEveryHedgeIsTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			http.Error(w, "stale", http.StatusPreconditionFailed)
		})
		assert.Equal(t, "stale\n", mustFetch(t, over(t, s.base, hedged(resilienthttp.Transient)), write(t, "PUT", s.url, "If-Match")))
	})
}

func impatient(t *testing.T, s *site) *resilienthttp.Transport {
	stack := resilienthttp.StandardDefaults() //nolint:bodyclose // only a type argument
	stack.AttemptTimeout, stack.Retry.UseJitter = 600*time.Millisecond, false
	return newTransport(t, options{Base: s.base, Standard: &stack})
}

func TestARetryWithAKeyWaitsOutItsOwnFirstSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, slowWriter(http.StatusConflict, true))
		assert.Equal(t, "created", mustFetch(t, impatient(t, s), write(t, "POST", s.url, "Idempotency-Key")))
	})
}

func TestARefusalAfterALostAnswerSaysThatTheOutcomeIsUnknown(t *testing.T) {
	for header, c := range map[string]struct{ refusal, sends int }{"If-Match": {412, 2}, "Idempotency-Key": {409, 4}} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, slowWriter(c.refusal, false))
			_, err := fetch(impatient(t, s), write(t, "PUT", s.url, header))
			require.ErrorIs(t, err, resilienthttp.ErrOutcomeUnknown)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			var status *resilienthttp.StatusError
			require.ErrorAs(t, err, &status)
			assert.Equal(t, c.refusal, status.StatusCode)
			assert.EqualValues(t, c.sends, s.requests.Load())
			time.Sleep(time.Second) // The first handler has yet to end.
		})
	}
}

func TestARefusalAfterAnAnsweredFailureIsTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, func(n int, w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no", map[bool]int{true: 503, false: 412}[n == 1])
		})
		assert.Equal(t, "no\n", mustFetch(t, over(t, s.base), write(t, "PUT", s.url, "If-Match")))
		assert.EqualValues(t, 2, s.requests.Load())
	})
}

func TestAReplayByNetHTTPIsADuplicateToo(t *testing.T) {
	s := loopback(t, false, func(n int, w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch n {
		case 2: // It comes on the connection that the first request left open.
			panic(http.ErrAbortHandler)
		case 3:
			w.WriteHeader(http.StatusConflict)
		default:
			_, _ = io.WriteString(w, "created")
		}
	})
	transport := over(t, s.base)
	mustFetch(t, transport, get(t, s.url))
	assert.Equal(t, "created", mustFetch(t, transport, write(t, "POST", s.url, "Idempotency-Key")))
}
