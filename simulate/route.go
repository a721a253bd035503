package simulate

import (
	"cmp"
	"net/url"
	"slices"
	"time"
)

// Route is one kind of call. Unless it has Workers or NoLimit, it shares the workers or the cores of
// the world's [Server] with the other routes.
type Route struct {
	// Name picks the route in [Callers], a [Fault] or a [Filter].
	Name string
	// Path is all that a client can tell the route by, so routes with one Path look alike. It is what
	// pipeline.Route finds in a request's context. Empty means a slash and the Name.
	Path string
	// Latency is how long a call takes when it does not have to wait. Zero means the server's.
	Latency Latency
	// Workers, unless 0, is the size of a pool of its own, with a queue of no limit.
	Workers int
	// NoLimit makes its calls take no worker, as long polls do.
	NoLimit bool
	// Stream, unless zero, is how long a response lives on once its call has succeeded. That takes
	// no worker, and meets no fault. See [Stream].
	Stream Latency
}

func (r Route) path() string {
	if r.Path == "" && r.Name != "" {
		return "/" + url.PathEscape(r.Name)
	}
	return r.Path
}

// pool returns the name of the route if it has a server of its own, or else "".
func (r Route) pool() string {
	if r.Workers > 0 || r.NoLimit {
		return r.Name
	}
	return ""
}

// A failure with no work takes a call's mean latency over failureSpeedup. If it took no time, a
// loop would burn through all its work in one instant of an outage.
const failureSpeedup = 10

func (r Route) failureTime() time.Duration { return r.Latency.Mean / failureSpeedup }

// routeIndex returns -1 if w has no such route.
func (w *World) routeIndex(name string) int {
	return slices.IndexFunc(w.Routes, func(r Route) bool { return r.Name == name })
}

func (w *World) route(name string) Route { return w.routeAt(w.routeIndex(name)) }

// routeAt returns a route with its path and its latency filled in. That of -1 stands for the server itself.
func (w *World) routeAt(index int) (r Route) {
	if index >= 0 {
		r = w.Routes[index]
	}
	r.Path, r.Latency = r.path(), cmp.Or(r.Latency, w.Server.Latency)
	return r
}

func (w *World) sharesPath(r Route) bool {
	return slices.ContainsFunc(w.Routes, func(other Route) bool { return other.Name != r.Name && other.path() == r.path() })
}
