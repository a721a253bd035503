package admin

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// actionWords are an action's texts: for its button, and for what it does to calls.
type actionWords struct{ Order, Effect string }

// wordsFor gives a custom action its name, and no effect.
func wordsFor(a inspect.Action) actionWords {
	switch a {
	case inspect.HoldOpen:
		return actionWords{"Hold open", "Every call is refused."}
	case inspect.HoldClosed:
		return actionWords{"Hold closed", "Every call passes, however many fail."}
	case inspect.Drain:
		return actionWords{"Drain", "The endpoint gets no new calls."}
	case inspect.RetriesOff:
		return actionWords{"Turn retries off", "No retry or hedge makes another call."}
	}
	return actionWords{Order: string(a)}
}

// hasRetries reports whether p has a retry or a hedge that may make another call.
func hasRetries(p inspect.Pipeline) bool {
	return options.Repeating(inspect.Place{Inner: p.Layers}).NearestInner("retry", "hedge") != ""
}

// retriesEffect says which calls turning the retries off would touch.
func retriesEffect(recent interval) string {
	if recent.recovered == 0 {
		return "A call whose first attempt fails will fail."
	}
	return fmt.Sprintf("Another attempt saved %s in the last %s. Such calls will fail.", options.Plural(recent.recovered, "call", "calls"), formatDuration(judgedSpan))
}

// effect says which calls a hold on s would touch, and where they would go.
func (p shownPipeline) effect(layer int, s *inspect.State) string {
	switch l := p.Layers[layer]; {
	case p.pool.has(layer, s.Key):
		return p.pool.effectOfLosing(s)
	case s.Kind != "circuit":
		return ""
	case l.Kind == "balancer":
		return "This circuit gets calls only while every endpoint is ejected."
	case s.Key != "":
		return "This covers the calls with this key."
	case len(l.States) > 1:
		return "This covers the calls with no key, or with no circuit of their own."
	case p.assessment.recent.reached > 0:
		return fmt.Sprintf("This covers the whole pipeline, which sent %s in the last %s.", options.Plural(p.assessment.recent.reached, "call", "calls"), formatDuration(judgedSpan))
	}
	return "This covers the whole pipeline."
}

func (v pool) effectOfLosing(s *inspect.State) (text string) {
	if i := slices.IndexFunc(s.Readings, func(r inspect.Reading) bool { return r.Name == "traffic_percent" }); i >= 0 && s.Readings[i].Value > 0 {
		text = fmt.Sprintf("It has %v%% of the calls. ", number(s.Readings[i].Value))
	}
	others := int64(len(v.serving))
	if v.serving[s.Key] {
		others--
	}
	if others == 0 {
		return text + "No other endpoint is serving well, so without this one every call may fail."
	}
	return text + "Without this one, calls go to the " + options.Plural(others, "other endpoint that is", "other endpoints that are") + " serving."
}
