package pipeline

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

// maxPanicFrames bounds the stack of one goroutine in a [Panic].
const maxPanicFrames = 64

// raisedPanic is the latest Panic that an execution raised. A strategy further out
// that catches it again finds the first stack here.
var raisedPanic = NewKey[*Panic]("raised panic")

// Panic carries a panic from the goroutine on which a strategy made a call to the
// goroutine that called the strategy. Make one with [CatchPanic].
type Panic struct {
	value any
	stack string
}

// CatchPanic returns the Panic for a value from recover, or nil if that is nil.
// Call it in the deferred function that recovers, where the stack still shows
// what panicked.
func CatchPanic(ctx Context, recovered any) *Panic {
	if recovered == nil {
		return nil
	}
	// Unlike debug.Stack, this prints no arguments, which could be results.
	var stack strings.Builder
	pcs := make([]uintptr, maxPanicFrames)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if strings.HasSuffix(f.Function, "/pipeline.(*Panic).Raise") {
			if first, ok := raisedPanic.Get(ctx); ok {
				return &Panic{value: recovered, stack: first.stack}
			}
		}
		fmt.Fprintf(&stack, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return &Panic{value: recovered, stack: stack.String()}
}

// Raise reports [telemetry.OnPanic] with the stack of the first panic, and then
// panics with the same value. If nothing recovers it, the program's crash report
// has that stack too.
func (p *Panic) Raise(ctx Context) {
	// This panic replaces the one below for recover, but a crash prints both.
	defer func() { panic(p.value) }()
	raisedPanic.Set(ctx, p)
	ctx.Report(telemetry.Event{
		Name: telemetry.OnPanic, Class: telemetry.ClassNotice, Severity: telemetry.Error, Attempt: ctx.Attempt(), Err: panicError{},
		Attrs: []slog.Attr{slog.String("exception.stacktrace", p.stack)},
	})
	panic("the panic below began on another goroutine:\n" + p.stack)
}
