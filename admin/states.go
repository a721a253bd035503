package admin

import (
	"slices"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/options"
)

// stateTest picks states. It gets the index of the state's layer.
type stateTest func(layer int, s *inspect.State) bool

// worstState returns the verdict of the least healthy state that passes the test.
func (h *handler) worstState(p sourcedPipeline, test stateTest) verdict {
	var (
		v      verdict
		others int64
	)
	for i, l := range p.Layers {
		for j := range l.States {
			s := &l.States[j]
			switch health := known(s.Health); {
			case health == inspect.Healthy || health < v.Health || !test(i, s):
			case health == v.Health:
				others++
			default:
				v, others = verdict{Health: health, Reason: h.describeState(l, s)}, 0
			}
		}
	}
	if others > 0 {
		v.Reason += " (and " + options.Count(others) + " more)"
	}
	return v
}

func (h *handler) describeState(l inspect.Layer, s *inspect.State) string {
	text := h.show(l.Name)
	if s.Key != "" {
		text += " › " + h.showKey(s.Key)
	}
	text += " is " + h.show(s.Status)
	if s.Reason != "" {
		text += ": " + h.show(s.Reason)
	}
	return text
}

// turnsAway picks the states of p whose trouble reaches callers.
func turnsAway(p inspect.Pipeline, endpoints pool) stateTest {
	hasSpare := len(endpoints.serving) > 0
	return func(layer int, s *inspect.State) bool {
		passesCalls := p.Layers[layer].DryRun || s.Kind == "budget" || s.Hold != nil && s.Hold.Action == inspect.HoldClosed
		return !passesCalls && (!hasSpare || !endpoints.has(layer, s.Key))
	}
}

// judgeDependencyByState goes by the states that watch the dependency. It is failing only if no key or endpoint is well.
func (h *handler) judgeDependencyByState(p sourcedPipeline) verdict {
	watches := func(_ int, s *inspect.State) bool {
		return s.Hold == nil && slices.Contains([]string{"circuit", "endpoint", "pool", "budget", "cache"}, s.Kind)
	}
	v := h.worstState(p, watches)
	isDown := slices.ContainsFunc(p.Layers, func(l inspect.Layer) bool {
		var failing, well bool
		for i := range l.States {
			s := &l.States[i]
			failing = failing || watches(0, s) && s.Health >= inspect.Failing
			well = well || watches(0, s) && s.Health < inspect.Failing && s.Status != "standby" && s.Status != "unused"
		}
		return failing && !well
	})
	if !isDown {
		v.Health = min(v.Health, inspect.Degraded)
	}
	return v
}

// pool is the endpoints of a pipeline's innermost balancer.
type pool struct {
	layer int
	// endpoints has them all, and serving those that are well and that no inner layer shuts out.
	endpoints, serving map[string]bool
}

func poolOf(p inspect.Pipeline) pool {
	for i, l := range slices.Backward(p.Layers) {
		endpoints := make(map[string]bool)
		for _, s := range l.States {
			if s.Kind == "endpoint" {
				endpoints[s.Key] = true
			}
		}
		if len(endpoints) > 0 {
			return pool{layer: i, endpoints: endpoints, serving: p.Serving()}
		}
	}
	return pool{}
}

// has reports whether the state of that layer and key is an endpoint, or belongs to one.
func (v pool) has(layer int, key string) bool { return layer >= v.layer && v.endpoints[key] }
