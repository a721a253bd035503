package batch

import (
	"runtime"

	"github.com/holdfast/holdfast/pipeline"
)

// crash is a panic or a [runtime.Goexit] on its way to the caller's goroutine.
type crash struct {
	panic *pipeline.Panic // nil for a Goexit
}

// guard calls f, and then ended with the crash of f or nil. After a Goexit it does not return.
func guard(ctx pipeline.Context, f func(), ended func(*crash)) {
	returned := false
	defer func() {
		if returned {
			ended(nil)
		} else {
			ended(&crash{pipeline.CatchPanic(ctx, recover())})
		}
	}()
	f()
	returned = true
}

func (c *crash) raise(ctx pipeline.Context) {
	if c.panic != nil {
		c.panic.Raise(ctx)
	}
	runtime.Goexit()
}
