// Package priority says how much a call matters when not all can be served.
//
// The level travels in the context. The adaptive and the concurrency limit serve
// their queues by it, and the HTTP and gRPC adapters can carry it between services.
package priority

import (
	"context"
	"errors"
	"strconv"
	"strings"
)

// Level is the priority of a call. A higher one is served first.
type Level int

// The levels, from the first to be shed to the last.
const (
	Sheddable Level = iota - 2 // Nobody will miss it, as with a prefetch.
	Low                        // It can be done later, as a batch job can.
	Normal                     // This is the zero value, and the level of a context that has none.
	Critical                   // A failure does real damage, as at a checkout.
)

type key struct{}

// With returns a context whose calls have the given level. A level beyond
// [Sheddable] or [Critical] counts as that one.
func With(ctx context.Context, level Level) context.Context {
	return context.WithValue(ctx, key{}, clamp(level))
}

// Of returns the level of ctx, which is from [Sheddable] to [Critical].
func Of(ctx context.Context) Level {
	level, _ := ctx.Value(key{}).(Level)
	return level
}

// Parse reads a level's name in any case, or its number, and reports whether text
// is one. A number beyond [Sheddable] or [Critical] counts as that one.
func Parse(text string) (Level, bool) {
	text = strings.TrimSpace(text)
	for level := Sheddable; level <= Critical; level++ {
		if strings.EqualFold(text, level.String()) {
			return level, true
		}
	}
	n, err := strconv.Atoi(text)
	// Atoi stops at an overflow, so it would miss a letter after that.
	if err != nil && (!errors.Is(err, strconv.ErrRange) || strings.Trim(text[1:], "0123456789") != "") {
		return Normal, false
	}
	return clamp(Level(n)), true
}

// String returns "sheddable", "low", "normal" or "critical".
func (l Level) String() string {
	if l != clamp(l) {
		return "Level(" + strconv.Itoa(int(l)) + ")"
	}
	return [...]string{"sheddable", "low", "normal", "critical"}[l-Sheddable]
}

func clamp(l Level) Level { return min(max(l, Sheddable), Critical) }
