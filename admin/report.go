package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/inspect"
)

// report reads the sources and the history, and returns the part that q asks for. The holds and
// the counts are always whole, so that no filter hides them.
func (h *handler) report(q query) *report {
	pipelines, problems := h.collect()
	r := &report{
		Time: time.Now().UTC(), Controls: h.opts.Controls, Problems: problems, Query: q,
		HasHistory: h.opts.History != nil, Holds: []holdView{}, Pipelines: []pipelineView{},
	}
	uses := make(map[recordKey]int)
	for _, p := range pipelines {
		uses[keyOf(p.Name, p.Instance)]++
	}
	for _, p := range pipelines {
		sharesName := uses[keyOf(p.Name, p.Instance)] > 1
		health, reason := known(p.Health()), ""
		if !sharesName { // Otherwise the calls in its history may be another's.
			health, reason = h.healthOf(p)
		}
		r.Counts.add(health)
		r.Holds = append(r.Holds, h.holdsOf(p)...)
		if v, ok := h.viewPipeline(p, q); ok {
			v.Health, v.Reason, v.SharesName = health, reason, sharesName
			r.Pipelines = append(r.Pipelines, v)
		}
	}
	slices.SortStableFunc(r.Pipelines, func(a, b pipelineView) int { return cmp.Compare(b.Health, a.Health) })
	slices.SortFunc(r.Holds, func(a, b holdView) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	if r.HasHistory {
		r.Events = h.viewOtherEvents(uses, q)
		if n := uses[keyOf("", "")]; n > 1 {
			r.Problems = append(r.Problems, fmt.Sprintf("%d pipelines have no name, so they share one history: set Name in their options", n))
		}
		if h.opts.History.isFull(r.Time) {
			r.Problems = append(r.Problems, fmt.Sprintf("the history is full with %d pipelines, so others have no charts or events", maxRecords))
		}
	}
	return r
}

func (c *healthCounts) add(health inspect.Health) {
	switch {
	case health >= inspect.Failing:
		c.Failing++
	case health == inspect.Degraded:
		c.Degraded++
	default:
		c.Healthy++
	}
}

// known clamps health, since a custom strategy may return any number.
func known(health inspect.Health) inspect.Health {
	return min(max(health, inspect.Healthy), inspect.Failing)
}

func (h *handler) pipelineTarget(p sourcedPipeline) target {
	return target{ID: p.id, Pipeline: h.show(p.Name), Instance: h.show(p.Instance), Source: p.source}
}

func (h *handler) stateTarget(p sourcedPipeline, layer, key string) target {
	t := h.pipelineTarget(p)
	t.ID, t.Layer, t.Key = h.ids.ofState(p, layer, key), h.show(layer), h.showKey(key)
	return t
}

func (h *handler) holdsOf(p sourcedPipeline) (list []holdView) {
	add := func(t target, hold *inspect.Hold) {
		v := holdView{target: t, Hold: *h.viewHold(hold)}
		if !hold.Until.IsZero() {
			v.Left = max(hold.Until.Sub(h.opts.History.find(keyOf(p.Name, p.Instance)).now()), 0)
		}
		list = append(list, v)
	}
	if p.Hold != nil {
		add(h.pipelineTarget(p), p.Hold)
	}
	for _, l := range p.Layers {
		for _, s := range l.States {
			if s.Hold != nil {
				add(h.stateTarget(p, l.Name, s.Key), s.Hold)
			}
		}
	}
	return list
}

func (h *handler) viewHold(hold *inspect.Hold) *inspect.Hold {
	if hold == nil {
		return nil
	}
	return &inspect.Hold{Action: viewAction(hold.Action), Since: hold.Since.UTC(), Until: hold.Until.UTC(), Note: h.showNote(hold.Note)}
}

// viewAction does not redact, since a form sends the action back.
func viewAction(a inspect.Action) inspect.Action { return inspect.Action(escape(string(a))) }

// viewPipeline reports false if q leaves out all of p.
func (h *handler) viewPipeline(p sourcedPipeline, q query) (pipelineView, bool) {
	v := pipelineView{
		ID: p.id, Name: h.show(p.Name), Instance: h.show(p.Instance), Source: p.source,
		Layers: []layerView{}, Hold: h.viewHold(p.Hold), Repeats: p.Bounds.Calls != 1,
		Bounds: inspect.Bounds{Calls: p.Bounds.Calls, Time: p.Bounds.Time, Caveats: mapped(p.Bounds.Caveats, h.show)},
	}
	if !q.selects("pipeline", v.Name) || !q.selects("instance", v.Instance) {
		return v, false
	}
	if q.finds(v.Name, v.Instance) {
		q.Filter = ""
	}
	for i, l := range p.Layers {
		if layer, ok := h.viewLayer(p, l, q); ok {
			layer.Position = i + 1
			v.Layers = append(v.Layers, layer)
		}
	}
	if len(v.Layers) == 0 && (q.Filter != "" || q.values.Has("layer")) {
		return v, false
	}
	v.Warnings = mapped(p.Warnings, func(w inspect.Warning) inspect.Warning {
		return inspect.Warning{Layer: h.show(w.Layer), Field: h.show(w.Field), Cause: h.show(w.Cause)}
	})
	if rec := h.opts.History.find(keyOf(p.Name, p.Instance)); rec != nil {
		v.History = h.viewHistory(rec, q)
	}
	return v, true
}

// viewLayer reports false if q leaves out all of l.
func (h *handler) viewLayer(p sourcedPipeline, l inspect.Layer, q query) (layerView, bool) {
	v := layerView{Name: h.show(l.Name), Kind: h.show(l.Kind), Summary: h.show(l.Summary), DryRun: l.DryRun, Total: len(l.States)}
	if !q.selects("layer", v.Name) {
		return v, false
	}
	if q.finds(v.Name, v.Kind) {
		q.Filter = ""
	}
	v.Settings = mapped(l.Settings, h.viewSetting)
	matches := h.matchStates(p, l, q)
	v.Matched = len(matches)
	matches = matches[min(q.Offset, len(matches)):]
	v.States = mapped(matches[:min(q.Limit, len(matches))], func(m match) stateView {
		return stateView{
			ID: h.ids.ofState(p, l.Name, m.Key), Kind: h.show(m.Kind), Key: m.shownKey, Altered: m.shownKey != m.Key,
			Status: h.show(m.Status), Health: known(m.Health), Reason: h.show(m.Reason),
			Hold: h.viewHold(m.Hold), Actions: mapped(m.Actions, viewAction),
			Readings: mapped(m.Readings, func(r inspect.Reading) readingView { return readingView{h.show(r.Name), number(r.Value)} }),
		}
	})
	return v, q.Filter == "" || v.Matched > 0
}

func (h *handler) viewSetting(s inspect.Setting) inspect.Setting {
	return inspect.Setting{Name: h.show(s.Name), Value: h.show(s.Value)}
}

// match is a state that passes the filter.
type match struct {
	*inspect.State
	shownKey string
	// tieBreak orders keys that redact to the same text, since their real order would leak information.
	tieBreak string
}

// matchStates returns the states of l that pass the filter, the least healthy first.
func (h *handler) matchStates(p sourcedPipeline, l inspect.Layer, q query) []match {
	list := make([]match, 0, len(l.States))
	for i := range l.States {
		m := match{State: &l.States[i], shownKey: h.showKey(l.States[i].Key)}
		if !q.finds(m.shownKey, known(m.Health).String()) && !q.finds(h.show(m.Status), h.show(m.Reason)) {
			continue
		}
		if m.shownKey != m.Key {
			m.tieBreak = h.ids.ofState(p, l.Name, m.Key)
		}
		list = append(list, m)
	}
	slices.SortStableFunc(list, func(a, b match) int {
		return cmp.Or(cmp.Compare(b.Health, a.Health), cmp.Compare(a.shownKey, b.shownKey), cmp.Compare(a.tieBreak, b.tieBreak))
	})
	return list
}

func (h *handler) viewHistory(rec *record, q query) *historyView {
	now := rec.now()
	intervals, changes, refusals := rec.read(now)
	return &historyView{
		Total: sum(intervals), Intervals: intervals,
		Changes: h.viewEvents(changes, now, q), Refusals: h.viewEvents(refusals, now, q),
	}
}

// viewOtherEvents returns the reloads, and the latest events of pipelines that are not in shown. A
// pipeline with a name of its own inside another is one of those.
func (h *handler) viewOtherEvents(shown map[recordKey]int, q query) []eventView {
	var others []eventView
	for key, rec := range h.opts.History.all() {
		if shown[key] == 0 && q.selects("pipeline", h.show(key.name)) && q.selects("instance", h.show(key.instance)) {
			v := h.viewHistory(rec, q)
			others = append(append(others, v.Changes...), v.Refusals...)
		}
	}
	slices.SortStableFunc(others, func(a, b eventView) int {
		return cmp.Or(cmp.Compare(a.Age, b.Age), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Instance, b.Instance))
	})
	reloads := h.viewEvents(h.opts.History.readReloads(), time.Now(), query{})
	return append(reloads, others[:min(len(others), maxEntries)]...)
}

func (h *handler) viewEvents(entries []entry, now time.Time, q query) []eventView {
	list := []eventView{}
	for _, e := range entries {
		v := eventView{
			Name: h.show(e.name), Pipeline: h.show(e.source.Pipeline), Instance: h.show(e.source.Instance),
			Layer: h.show(e.source.Strategy), Key: h.showKey(e.key), Reason: h.show(e.reason), Error: h.showError(e.err),
			Count: e.count, First: e.first.UTC(), Last: e.last.UTC(), Age: max(now.Sub(e.last), 0),
		}
		v.What = plainWords(v.Name, e.class)
		if q.selects("layer", v.Layer) && q.finds(v.Pipeline, v.Instance, v.Layer, v.Key, v.What, v.Reason) {
			list = append(list, v)
		}
	}
	return list
}
