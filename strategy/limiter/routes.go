package limiter

import (
	"maps"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/strategy/limiter/internal/adaptive"
	"github.com/holdfast/holdfast/strategy/limiter/internal/queue"
)

const (
	// maxRoutes bounds the routes of one key. The others count as the route with no name.
	maxRoutes = 64
	// A route keeps its place for routeLife after its last call. If new names could take
	// places sooner, a client that made them up would never be limited.
	routeLife = time.Minute
)

// routes are those of one key of an [Adaptive].
type routes struct {
	named     map[string]*route
	unnamed   route
	nextSweep time.Duration
}

type route struct {
	adaptive.Route
	share    queue.Tenant // of the calls that name no tenant
	lastUsed time.Duration
}

func (t *routes) use(name string, now time.Duration) *route {
	if name == "" {
		return &t.unnamed
	}
	name = keyed.Bounded(name)
	r := t.named[name]
	if r == nil {
		r = t.add(name, now)
	}
	r.lastUsed = now
	return r
}

func (t *routes) add(name string, now time.Duration) *route {
	if len(t.named) >= maxRoutes && now >= t.nextSweep {
		maps.DeleteFunc(t.named, func(_ string, r *route) bool { return now-r.lastUsed > routeLife && r.Idle() })
		t.nextSweep = now + routeLife/maxRoutes
	}
	if len(t.named) >= maxRoutes {
		return &t.unnamed
	}
	if t.named == nil {
		t.named = make(map[string]*route)
	}
	r := new(route)
	t.named[strings.Clone(name)] = r // The name may be a slice of a large request.
	return r
}
