package resilientgrpc

import (
	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
)

// Handling returns [Transient], [RetryAfter] and [TargetKey] together. Give it to registry.Get,
// for a file's pipeline that knows gRPC and has state for each target.
func Handling() predicate.Handling[any] {
	return predicate.Handling[any]{ShouldHandle: Transient, DelayGenerator: RetryAfter, Key: TargetKey}
}

// StandardDefaults returns [standard.Defaults] with the three functions of [Handling] set, for a
// stack in a pipeline of your own.
func StandardDefaults() standard.Options[any] {
	return protocol.StandardDefaults(Handling())
}
