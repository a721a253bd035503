package admin

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	wordsRefused     = "refused"
	wordsWouldRefuse = "would refuse"
)

// classOf returns the class of e, or the likeliest one if e has none.
func classOf(e *telemetry.Event) telemetry.Class {
	switch {
	case e.Class != telemetry.ClassUnset:
		return e.Class
	case errors.Is(e.Err, outcome.ErrRejected):
		return telemetry.ClassRefusal
	case e.Reason != "":
		return telemetry.ClassNotice
	}
	return telemetry.ClassDetail
}

// onCacheHit is cache.OnCacheHit, whose package would link the cache's store into every program with a page.
const onCacheHit = "OnCacheHit"

// bearsOnHealth reports whether a step of a call can tell of the dependency. A first attempt that succeeds tells
// nothing new, unless it has outlasted a hedge.
func bearsOnHealth(e *telemetry.Event) bool {
	if e.Name == telemetry.ExecutionAttempt && e.Attempt == 0 && !e.Handled {
		return strategyKind(e) == "hedge"
	}
	return e.Err != nil || e.Handled || e.Name == telemetry.ExecutionAttempt || e.Name == onCacheHit
}

func strategyKind(e *telemetry.Event) string { return cmp.Or(e.StrategyKind, e.Source.Strategy) }

var wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

// plainWords says what an event is, as "circuit opened" does for OnCircuitOpened. One with no class
// keeps its name.
func plainWords(name string, class telemetry.Class) string {
	switch class {
	case telemetry.ClassUnset:
		return name
	case telemetry.ClassRefusal:
		return wordsRefused
	case telemetry.ClassWouldRefuse:
		return wordsWouldRefuse
	case telemetry.ClassGaveUp:
		return "not retried"
	}
	return strings.TrimPrefix(strings.ToLower(wordStart.ReplaceAllString(name, "$1 $2")), "on ")
}
