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
	all := h.collect()
	r := &report{
		Time: time.Now().UTC(), Controls: h.opts.Controls, Problems: all.problems, Query: q,
		HasHistory: h.opts.History != nil, Holds: []holdView{}, Pipelines: []pipelineView{}, Loads: mapped(all.loads, h.viewLoad),
	}
	uses := make(map[recordKey]int)
	for _, p := range all.pipelines {
		uses[keyOf(p.Name, p.Instance)]++
	}
	shown := mapped(all.pipelines, func(p sourcedPipeline) shownPipeline { return h.prepare(p, uses[keyOf(p.Name, p.Instance)] > 1) })
	for _, p := range shown {
		r.Counts.add(p.assessment.Health)
		r.Holds = append(r.Holds, h.holdsOf(p)...)
		if v, ok := h.viewPipeline(p, q); ok {
			r.Pipelines = append(r.Pipelines, v)
		}
	}
	r.Routes = h.viewRoutes(all, shown, q)
	slices.SortStableFunc(r.Pipelines, func(a, b pipelineView) int {
		return cmp.Or(trueFirst(a.hasKey(q.isKey), b.hasKey(q.isKey)), cmp.Compare(b.Health, a.Health))
	})
	if q.Filter != "" && slices.ContainsFunc(all.pipelines, func(p sourcedPipeline) bool { return p.ShownKey("", q.Filter) != q.Filter }) {
		r.Query = q.withFingerprint()
	}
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

// shownPipeline is a pipeline with what several parts of a report need to know of it.
type shownPipeline struct {
	sourcedPipeline
	assessment assessment
	pool       pool
	now        time.Time // on its own clock
	sharesName bool
}

func (h *handler) prepare(p sourcedPipeline, sharesName bool) shownPipeline {
	rec := h.opts.History.find(keyOf(p.Name, p.Instance))
	shown := shownPipeline{sourcedPipeline: p, pool: poolOf(p.Pipeline), now: rec.now(), sharesName: sharesName}
	if sharesName { // The calls in its history may be another's.
		rec = nil
	}
	shown.assessment = h.assess(p, shown.pool, rec)
	return shown
}

// left returns how long a hold of p has to go, or 0 if it is nil or has no end.
func (p shownPipeline) left(hold *inspect.Hold) time.Duration {
	if hold == nil || hold.Until.IsZero() {
		return 0
	}
	return max(hold.Until.Sub(p.now), 0)
}

// hasKey reports whether a state in view has a key that passes the test.
func (v pipelineView) hasKey(test func(string) bool) bool {
	return slices.ContainsFunc(v.Layers, func(l layerView) bool {
		return slices.ContainsFunc(l.States, func(s stateView) bool { return test(s.Key) })
	})
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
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

func (h *handler) holdsOf(p shownPipeline) (list []holdView) {
	add := func(t target, hold *inspect.Hold) {
		list = append(list, holdView{target: t, Hold: *h.viewHold(hold), Left: p.left(hold), Seen: hold.Tag()})
	}
	if p.Hold != nil {
		add(h.pipelineTarget(p.sourcedPipeline), p.Hold)
	}
	for _, l := range p.Layers {
		for _, s := range l.States {
			if s.Hold != nil {
				add(h.stateTarget(p.sourcedPipeline, l.Name, s.Key), s.Hold)
			}
		}
	}
	return list
}

func (h *handler) viewHold(hold *inspect.Hold) *inspect.Hold {
	if hold == nil {
		return nil
	}
	return &inspect.Hold{Action: viewAction(hold.Action), Since: hold.Since.UTC(), Until: hold.Until.UTC(), Note: h.showNote(hold.Note), FromFile: hold.FromFile}
}

// viewAction does not redact, since a form sends the action back.
func viewAction(a inspect.Action) inspect.Action { return inspect.Action(escape(string(a))) }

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
		v := h.viewEvent(e, now)
		if q.selects("layer", v.Layer) && (q.isKey(v.Key) || q.finds(v.Pipeline, v.Instance, v.Layer, v.Key, v.What, v.Reason)) {
			list = append(list, v)
		}
	}
	return list
}

func (h *handler) viewEvent(e entry, now time.Time) eventView {
	v := eventView{
		Name: h.show(e.name), Pipeline: h.show(e.source.Pipeline), Instance: h.show(e.source.Instance),
		Layer: h.show(e.source.Strategy), Key: h.showKey(e.key), Reason: h.show(e.reason), Error: h.showError(e.err),
		Count: e.count, First: e.first.UTC(), Last: e.last.UTC(), Age: max(now.Sub(e.last), 0),
	}
	v.What = plainWords(v.Name, e.class)
	return v
}
