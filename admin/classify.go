package admin

import (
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
