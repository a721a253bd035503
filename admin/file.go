package admin

import (
	"slices"

	"github.com/holdfast/holdfast/inspect"
)

type routeView struct {
	inspect.Route
	// Of is the health of its pipeline, if the source has that.
	Of *assessment `json:"-"`
}

// viewRoutes returns the routes that q asks for, the clients' first.
func (h *handler) viewRoutes(all collection, shown []shownPipeline, q query) (list []routeView) {
	type name struct {
		source   int
		pipeline string
	}
	health := make(map[name]*assessment)
	for i, p := range shown {
		health[name{p.source, p.Name}] = &shown[i].assessment
	}
	for _, r := range all.routes {
		v := routeView{Of: health[name{r.source, r.Pipeline}], Route: inspect.Route{
			Server: r.Server, Pattern: h.show(r.Pattern), Pipeline: h.show(r.Pipeline), Exempt: r.Exempt, Priority: h.show(r.Priority),
		}}
		if q.selects("pipeline", v.Pipeline) && q.finds(v.Pattern, v.Pipeline) {
			list = append(list, v)
		}
	}
	isServers := func(v routeView) bool { return v.Server }
	return append(slices.DeleteFunc(slices.Clone(list), isServers), slices.DeleteFunc(list, func(v routeView) bool { return !isServers(v) })...)
}

func (h *handler) viewLoad(l inspect.Load) inspect.Load {
	return inspect.Load{Path: h.show(l.Path), Loaded: l.Loaded.UTC(), Failed: l.Failed.UTC(), Error: h.showError(l.Error)}
}
