package telemetry_test

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

func TestSlogListenerBoundsTheRecordsOfRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		l := telemetry.NewSlogListener(textLogger(&out, 0))
		records := func(n int, pipeline string, err error) int {
			out.Reset()
			for range n {
				l.Handle(t.Context(), telemetry.Event{Name: "E", Source: telemetry.Source{Pipeline: pipeline}, Err: err})
			}
			return strings.Count(out.String(), "\n")
		}
		assert.Equal(t, 10, records(1000, "a", outcome.ErrRejected))
		assert.Equal(t, 1, records(1, "b", outcome.ErrRejected), "another source has its own count")
		assert.Equal(t, 50, records(50, "a", io.EOF), "a failure is always written")

		time.Sleep(time.Second)
		assert.Equal(t, 2, records(2, "a", outcome.ErrRejected))
		assert.Equal(t, 1, strings.Count(out.String(), "event.suppressed="))
		assert.Contains(t, out.String(), "event.suppressed=990\n")

		out.Reset()
		for range 50 {
			l.Handle(t.Context(), telemetry.Event{Name: "OnCacheStale", Class: telemetry.ClassStale, Err: io.EOF})
		}
		assert.Equal(t, 10, strings.Count(out.String(), "\n"), "stale answers come as fast as refusals")

		written := 0
		for i := range 5000 {
			written += records(1, strconv.Itoa(i), outcome.ErrRejected)
		}
		assert.InDelta(t, 1024+10-1, written, 2, "sources beyond the first 1,024 share one count")
	})
}
