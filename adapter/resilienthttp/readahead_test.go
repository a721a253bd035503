package resilienthttp_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

const megabyte = 1 << 20

// fullLimiter has a queue, and admits nothing until open is called.
func fullLimiter(t *testing.T, limit int) (l *limiter.Concurrency, open func()) {
	l = limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: limit, MaxQueue: 1000})
	permits := make([]limiter.Permit, limit)
	for i := range permits {
		var err error
		permits[i], err = l.Acquire(pipeline.From(t.Context()))
		require.NoError(t, err)
	}
	return l, func() {
		for _, p := range permits {
			p.Release(outcome.KindAnswered)
		}
	}
}

func awaitQueued(t *testing.T, l *limiter.Concurrency, n int) {
	assert.Eventually(t, func() bool { return mwGauge(l, telemetry.GaugeQueued) == int64(n) }, 20*time.Second, time.Millisecond)
}

func TestWaitingUploadsDoNotStarveTheAdmittedOnesOnTheirConnection(t *testing.T) {
	for name, c := range map[string]struct {
		uploads, size int
		unknownLength bool
	}{
		"large":          {8, 2 * megabyte, false},
		"unknown length": {8, 2 * megabyte, true},
		"many small":     {90, 40_000, false},
	} {
		t.Run(name, func(t *testing.T) {
			payload := make([]byte, c.size)
			_, _ = rand.Read(payload)
			l, open := fullLimiter(t, 2)
			s := loopback(t, true, handledBy(mwWrap(t, l, func(w http.ResponseWriter, r *http.Request) {
				if got, err := io.ReadAll(r.Body); err == nil && bytes.Equal(got, payload) {
					_, _ = io.WriteString(w, "whole "+r.Trailer.Get("Sum"))
				}
			})))
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			var wg sync.WaitGroup
			for i := range c.uploads {
				req := request(t, http.MethodPost, s.url, bytes.NewReader(payload)).WithContext(ctx)
				req.Trailer = http.Header{"Sum": {"7"}}
				if c.unknownLength {
					req.ContentLength = -1
				}
				wg.Go(func() {
					answer, err := fetch(s.base, req)
					assert.Equal(t, "whole 7", answer)
					assert.NoError(t, err)
				})
				if i == 0 {
					awaitQueued(t, l, 1) // The others then find its connection.
				}
			}
			awaitQueued(t, l, c.uploads)
			open()
			wg.Wait()
			assert.EqualValues(t, 1, s.conns.Load())
		})
	}
}

func TestAWaitingDuplexStreamGetsWhatWasSentWithoutWaitingForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, open := fullLimiter(t, 1)
		lines := make(chan string)
		h := mwWrap(t, l, func(_ http.ResponseWriter, r *http.Request) {
			for scanner := bufio.NewScanner(r.Body); scanner.Scan(); {
				lines <- scanner.Text()
			}
			close(lines)
		})
		body, client := io.Pipe()
		go uploadTo(t.Context(), h, body, -1)
		_, _ = io.WriteString(client, "first\n")
		synctest.Wait()
		open()
		assert.Equal(t, "first", <-lines)
		for _, line := range []string{"second", "third"} {
			_, _ = io.WriteString(client, line+"\n")
			assert.Equal(t, line, <-lines)
		}
		require.NoError(t, client.Close())
		assert.Empty(t, <-lines)
	})
}

// uploadTo gives h an HTTP/2 request, and returns its status.
func uploadTo(ctx context.Context, h http.Handler, body io.Reader, length int64) int {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body)
	r.ProtoMajor, r.ContentLength = 2, length
	h.ServeHTTP(w, r)
	return w.Code
}

func TestWaitingBodiesHaveBoundedRoomWhichComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, open := fullLimiter(t, 1)
		h := mwWrap(t, l, mwNothing)
		var read atomic.Int64
		endless := readerFunc(func(p []byte) (int, error) { read.Add(int64(len(p))); return len(p), nil })
		start := time.Now()
		assert.Equal(t, http.StatusServiceUnavailable, uploadTo(t.Context(), h, endless, -1))
		assert.InDelta(t, 64*megabyte, read.Load(), megabyte)
		assert.Less(t, time.Since(start), 10*time.Millisecond)

		read.Store(0)
		assert.Equal(t, http.StatusServiceUnavailable, uploadTo(t.Context(), h, endless, 65*megabyte))
		assert.InDelta(t, 32*megabyte, read.Load(), megabyte, "its length shows that it cannot fit")

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		silent, _ := io.Pipe()
		assert.Equal(t, http.StatusServiceUnavailable, uploadTo(impatient, h, silent, -1), "and the Read of its body ends")

		time.AfterFunc(time.Second, open)
		assert.Equal(t, http.StatusOK, uploadTo(t.Context(), h, io.LimitReader(endless, 63*megabyte), 63*megabyte))
		assert.Equal(t, http.StatusOK, uploadTo(t.Context(), h, endless, 1000*megabyte), "one that does not wait needs no room")
	})
}

func TestAWaitingBodysErrorOrPanicReachesTheHandler(t *testing.T) {
	for want, last := range map[any]readerFunc{
		io.ErrNoProgress: func([]byte) (int, error) { return 0, io.ErrNoProgress },
		"boom":           func([]byte) (int, error) { panic("boom") },
	} {
		synctest.Test(t, func(t *testing.T) {
			l, open := fullLimiter(t, 1)
			time.AfterFunc(time.Second, open)
			var got strings.Builder
			h := mwWrap(t, l, func(_ http.ResponseWriter, r *http.Request) {
				_, err := io.Copy(&got, r.Body)
				panic(err)
			})
			assert.PanicsWithValue(t, want, func() { uploadTo(t.Context(), h, io.MultiReader(strings.NewReader("start"), last), -1) })
			assert.Equal(t, "start", got.String())
		})
	}
}
