package resilienthttp

import (
	"hash/maphash"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/route"
)

// hostKeys remembers the keys of recent hosts, so that a request need not build its own. Hosts that
// fall in one slot take turns there.
type hostKeys struct {
	seed  maphash.Seed
	slots [64]atomic.Pointer[knownHost]
}

type knownHost struct{ scheme, host, key string }

// longestKnownHost is more than DNS allows, and bounds the memory of a slot.
const longestKnownHost = 300

func (k *hostKeys) of(u *url.URL) string {
	slot := &k.slots[maphash.String(k.seed, u.Host)%uint64(len(k.slots))]
	if known := slot.Load(); known != nil && known.host == u.Host && known.scheme == u.Scheme {
		return known.key
	}
	key := route.HostKey(u)
	if len(key) <= longestKnownHost { // The parts of a URL are copied, since they keep all of it alive.
		slot.Store(&knownHost{scheme: strings.Clone(u.Scheme), host: strings.Clone(u.Host), key: key})
	}
	return key
}
