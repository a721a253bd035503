package hedge_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/telemetry"
)

func explode(context.Context) (int, error) { panic(io.ErrUnexpectedEOF) }

func nestedHedges(listeners ...telemetry.Listener) *pipeline.Pipeline[int] {
	s := hedge.New(hedges(1, time.Hour))
	return pipeline.Must(pipeline.New(pipeline.Options{Listeners: listeners}, s, s))
}

func TestPanicIsReportedWithTheOperationsStack(t *testing.T) {
	var events pipelinetest.Recorder
	assert.PanicsWithValue(t, io.ErrUnexpectedEOF, func() { _, _ = nestedHedges(&events).Execute(t.Context(), explode) })

	reports := events.Named(telemetry.OnPanic)
	require.Len(t, reports, 2)
	for _, e := range reports {
		assert.Equal(t, "exception.stacktrace", e.Attrs[0].Key)
		assert.Contains(t, e.Attrs[0].Value.String(), "hedge_test.explode")
		assert.NotContains(t, fmt.Sprint(e), io.ErrUnexpectedEOF.Error(), "a panic's value could be a result")
	}
}

func TestCrashReportHasTheOperationsStack(t *testing.T) {
	const crash = "HOLDFAST_TEST_CRASH"
	if os.Getenv(crash) != "" {
		// On the test's own goroutine, package testing would recover the panic first.
		go func() { _, _ = nestedHedges().Execute(context.Background(), explode) }()
		select {}
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), crash+"=1")
	report, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(report), "panic: unexpected EOF")
	assert.Contains(t, string(report), "hedge_test.explode")
}
