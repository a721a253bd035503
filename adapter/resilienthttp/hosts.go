package resilienthttp

import (
	"hash/maphash"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/route"
	"github.com/holdfast/holdfast/internal/keyed"
)

// hosts has what a transport knows of each host. Recent hosts are in slots, where a request needs no lock
// and need not build its key. Hosts that fall in one slot take turns there.
type hosts struct {
	seed   maphash.Seed
	slots  [64]atomic.Pointer[knownHost]
	routes keyed.Table[protocol.Routes]
}

type knownHost struct {
	scheme, host, key string
	routes            *protocol.Routes
}

// longestKnownHost is more than DNS allows, and bounds the memory of a slot.
const longestKnownHost = 300

func (h *hosts) of(u *url.URL) *knownHost {
	slot := &h.slots[maphash.String(h.seed, u.Host)%uint64(len(h.slots))]
	if known := slot.Load(); known != nil && known.host == u.Host && known.scheme == u.Scheme {
		return known
	}
	key := route.HostKey(u)
	entry := h.routes.Use(key, keyed.DefaultMax, nil)
	defer entry.Done()
	// The parts of a URL are copied, since they keep all of it alive.
	known := &knownHost{scheme: strings.Clone(u.Scheme), host: strings.Clone(u.Host), key: key, routes: &entry.State}
	if len(key) <= longestKnownHost {
		slot.Store(known)
	}
	return known
}
