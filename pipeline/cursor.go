package pipeline

import (
	"context"
	"reflect"
	"runtime"

	"github.com/holdfast/holdfast/internal/check"
)

// cursor is the result of a query, such as a *sql.Rows or a *sql.Row. It is read after the operation
// has returned, and stops when the operation's context ends.
type cursor interface{ Scan(dest ...any) error }

// keepingCursors returns op, or if its result is a cursor, op with a context that lasts as that of [Outlive] does.
func keepingCursors[T any](op func(context.Context) (T, error)) func(context.Context) (T, error) {
	if !isCursor[T]() {
		return op
	}
	return func(attempt context.Context) (T, error) {
		at := From(attempt)
		return outlive(at.frame, at, func(opened context.Context, release context.CancelFunc, l *outliver) (T, error) {
			if l == nil { // No layer will end the attempt's own context.
				release()
				return op(attempt)
			}
			// A cursor cannot be made to call release when it is closed, but it lets go of its context then.
			kept := &cursorContext{opened}
			runtime.AddCleanup(kept, (*outliver).forget, l)
			defer runtime.KeepAlive(kept)
			return op(kept)
		})
	}
}

func isCursor[T any]() bool {
	var zero T
	switch any(zero).(type) {
	case cursor:
		return true
	case nil: // T is an interface.
		return reflect.TypeFor[T]().Implements(reflect.TypeFor[cursor]())
	}
	return false
}

type cursorContext struct{ context.Context }

func (c *cursorContext) String() string { return contextName(c.Context) }

// closeCursor gives back the connection of a result that nobody will read, and reports whether v is a cursor.
func closeCursor(v any) bool {
	c, ok := v.(cursor)
	if !ok || check.IsNil(c) {
		return false
	}
	switch c := c.(type) {
	case interface{ Close() error }:
		_ = c.Close()
	case interface{ Close() }:
		c.Close()
	default:
		_ = c.Scan() // A single row has no other way to be closed.
	}
	return true
}
