package resilienthttp

import (
	"net/http"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/adapter/resilienthttp/internal/route"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
)

// Handling returns [Transient], [RetryAfter] and [HostKey] together. Give it to registry.Get,
// for a file's pipeline that knows HTTP and has state for each host. It also keeps a reload
// from giving a [Service] an endpoint that is not a base URL.
func Handling() predicate.Handling[*http.Response] {
	return predicate.Handling[*http.Response]{ShouldHandle: Transient, DelayGenerator: RetryAfter, Key: HostKey, ValidateEndpoint: validateBase}
}

func validateBase(name string) error {
	_, err := route.ParseBase(name)
	return err
}

// StandardDefaults returns [standard.Defaults] with [Transient], [RetryAfter] and [HostKey] set, for a
// stack in a pipeline of your own.
func StandardDefaults() standard.Options[*http.Response] {
	return protocol.StandardDefaults(Handling()) //nolint:bodyclose // only a type argument
}
