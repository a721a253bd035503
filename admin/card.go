package admin

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/inspect"
)

// viewPipeline reports false if q leaves out all of p.
func (h *handler) viewPipeline(p shownPipeline, q query) (pipelineView, bool) {
	v := pipelineView{
		ID: p.id, Name: h.show(p.Name), Instance: h.show(p.Instance), Source: p.source, assessment: p.assessment,
		Hold: h.viewHold(p.Hold), Seen: p.Hold.Tag(), SharesName: p.sharesName,
		Serves: slices.ContainsFunc(p.routes, func(r inspect.Route) bool { return r.Server }),
		Bounds: inspect.Bounds{Calls: p.Bounds.Calls, Time: p.Bounds.Time, Caveats: mapped(p.Bounds.Caveats, h.show)},
	}
	if !q.selects("pipeline", v.Name) || !q.selects("instance", v.Instance) {
		return v, false
	}
	if q.finds(v.Name, v.Instance) {
		q.Filter = ""
	}
	v.Layers = h.viewLayers(p, q)
	if len(v.Layers) == 0 && h.findsWhole(p, q) {
		q.Filter = ""
		v.Layers = h.viewLayers(p, q)
	}
	if len(v.Layers) == 0 && (q.Filter != "" || q.values.Has("layer")) {
		return v, false
	}
	if hasRetries(p.Pipeline) {
		v.Control = &controlView{
			ID: v.ID, Label: pipelineLabel(v.Name, v.Instance), Seen: v.Seen, Actions: []inspect.Action{inspect.RetriesOff},
			Effect: retriesEffect(p.assessment.recent), Hold: v.Hold, Left: p.left(p.Hold),
		}
	}
	v.Warnings = mapped(p.Warnings, func(w inspect.Warning) inspect.Warning {
		return inspect.Warning{Layer: h.show(w.Layer), Field: h.show(w.Field), Cause: h.show(w.Cause)}
	})
	if rec := h.opts.History.find(keyOf(p.Name, p.Instance)); rec != nil {
		v.History = h.viewHistory(rec, q)
	}
	return v, true
}

// findsWhole reports whether q finds what belongs to no layer of p: its health, its hold or a route to it.
func (h *handler) findsWhole(p shownPipeline, q query) bool {
	return q.finds(p.assessment.Health.String()) || h.findsHold(p.Hold, q) ||
		slices.ContainsFunc(p.routes, func(r inspect.Route) bool { return q.finds(h.show(r.Pattern)) })
}

func (h *handler) findsHold(hold *inspect.Hold, q query) bool {
	return hold != nil && q.finds("held", "hold", viewAction(hold.Action).Done(), h.showNote(hold.Note))
}

// viewLayers returns the layers of which q leaves something.
func (h *handler) viewLayers(p shownPipeline, q query) []layerView {
	list := []layerView{}
	for i := range p.Layers {
		if v, ok := h.viewLayer(p, i, q); ok {
			list = append(list, v)
		}
	}
	return list
}

func (h *handler) viewLayer(p shownPipeline, i int, q query) (layerView, bool) {
	l := p.Layers[i]
	v := layerView{Name: h.show(l.Name), Kind: h.show(l.Kind), Summary: h.show(l.Summary), DryRun: l.DryRun, Total: len(l.States), Position: i + 1}
	if !q.selects("layer", v.Name) {
		return v, false
	}
	if q.finds(v.Name, v.Kind) {
		q.Filter = ""
	}
	v.Settings = mapped(l.Settings, h.viewSetting)
	matches := h.matchStates(p.sourcedPipeline, l, q)
	v.Matched = len(matches)
	matches = matches[min(q.Offset, len(matches)):]
	v.States = mapped(matches[:min(q.Limit, len(matches))], func(m match) stateView { return h.viewState(p, i, m) })
	return v, q.Filter == "" || v.Matched > 0
}

func (h *handler) viewState(p shownPipeline, layer int, m match) stateView {
	t := h.stateTarget(p.sourcedPipeline, p.Layers[layer].Name, m.Key)
	v := stateView{
		ID: t.ID, Kind: h.show(m.Kind), Key: m.shownKey, Altered: m.shownKey != m.Key,
		Status: h.show(m.Status), Health: known(m.Health), Reason: h.show(m.Reason),
		Hold: h.viewHold(m.Hold), Actions: mapped(m.Actions, viewAction),
		Readings: mapped(m.Readings, func(r inspect.Reading) readingView { return readingView{h.show(r.Name), number(r.Value)} }),
	}
	if len(v.Actions) > 0 {
		v.Seen = m.Hold.Tag()
		v.Control = &controlView{ID: v.ID, Label: t.Label(), Seen: v.Seen, Actions: v.Actions, Effect: p.effect(layer, m.State), Hold: v.Hold, Left: p.left(m.Hold)}
	}
	return v
}

func (h *handler) viewSetting(s inspect.Setting) inspect.Setting {
	return inspect.Setting{Name: h.show(s.Name), Value: h.show(s.Value)}
}

// match is a state that passes the filter.
type match struct {
	*inspect.State
	shownKey string
	isExact  bool
	// tieBreak orders keys that redact to the same text, since their real order would leak information.
	tieBreak string
}

// matchStates returns the states of l that pass the filter: an exact key first, and then the least healthy.
func (h *handler) matchStates(p sourcedPipeline, l inspect.Layer, q query) []match {
	list := make([]match, 0, len(l.States))
	for i := range l.States {
		m := match{State: &l.States[i], shownKey: h.showKey(l.States[i].Key)}
		m.isExact = q.isKey(m.shownKey)
		if !m.isExact && !q.finds(m.shownKey, known(m.Health).String()) && !q.finds(h.show(m.Status), h.show(m.Reason)) && !h.findsHold(m.Hold, q) {
			continue
		}
		if m.shownKey != m.Key {
			m.tieBreak = h.ids.ofState(p, l.Name, m.Key)
		}
		list = append(list, m)
	}
	slices.SortStableFunc(list, func(a, b match) int {
		return cmp.Or(trueFirst(a.isExact, b.isExact), cmp.Compare(b.Health, a.Health), cmp.Compare(a.shownKey, b.shownKey), cmp.Compare(a.tieBreak, b.tieBreak))
	})
	return list
}
