package resilientgrpc

import (
	"runtime"

	"github.com/holdfast/holdfast/pipeline"
)

// task is a goroutine whose panic or Goexit reaches whoever waits for it.
type task struct {
	done     chan struct{}
	returned bool
	panicked *pipeline.Panic
}

func newTask() *task { return &task{done: make(chan struct{})} }

func (t *task) start(f func()) {
	go func() {
		defer close(t.done)
		defer func() { t.panicked = pipeline.CatchPanic(pipeline.Context{}, recover()) }()
		f()
		t.returned = true
	}()
}

func (t *task) wait() {
	<-t.done
	if t.panicked != nil {
		t.panicked.Raise(pipeline.Context{})
	}
	if !t.returned {
		runtime.Goexit()
	}
}
