package resilienthttp

import (
	"net/http"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
)

// Handling returns [Transient], [RetryAfter] and [HostKey] together. Give it to registry.Get,
// for a file's pipeline that knows HTTP and has state for each host.
func Handling() predicate.Handling[*http.Response] {
	return predicate.Handling[*http.Response]{ShouldHandle: Transient, DelayGenerator: RetryAfter, Key: HostKey}
}

// StandardDefaults returns [standard.Defaults] with the three functions of [Handling] set, for a
// stack in a pipeline of your own.
func StandardDefaults() standard.Options[*http.Response] {
	return protocol.StandardDefaults(Handling()) //nolint:bodyclose // only a type argument
}
