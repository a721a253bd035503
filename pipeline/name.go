package pipeline

import (
	"context"
	"fmt"
)

// Without these methods fmt would print a context's fields, and so race with
// whatever changes them. The descriptions follow those of package context.

// String describes c briefly, as the contexts of package context do.
func (c Context) String() string { return contextName(c.inner()) }

func (f *frame) String() string { return contextName(f.caller) + ".WithPipeline" }

func (t *turn) String() string { return contextName(t.Context) + ".WithAttempt" }

func (d *detached) String() string { return contextName(d.Context) + ".WithAttempt" }

func (c *lazyDeadline) String() string {
	return fmt.Sprintf("%s.WithDeadline(%v)", contextName(c.parent), c.due)
}

func (c *clockDeadline) String() string {
	return fmt.Sprintf("%s.WithDeadline(%v)", contextName(c.parent), c.due)
}

func contextName(ctx context.Context) string {
	if s, ok := ctx.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", ctx)
}
