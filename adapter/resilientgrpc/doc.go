// Package resilientgrpc runs gRPC calls through a pipeline, and sheds load in
// gRPC servers.
//
// [NewClientInterceptors] with zero options gives the standard stack. With any
// pipeline, a method that is not marked idempotent is sent again only if it never
// left, or the server refused it with pushback; a server can delay or forbid a
// retry; and a stream that has delivered a message is never restarted.
//
// [NewServerInterceptors] refuses the calls that a limiter does not admit, and
// tells their clients when to come back.
//
// Package holdfastgrpc makes both from a service's configuration file.
//
// A method that generated code does not declare, as in a proxy, gets its route as a path would. In a server it is
// no operation key, and in a client it is one only if its route keeps its whole name.
//
// Retries and hedges carry grpc-previous-rpc-attempts. The call options Header, Trailer and Peer
// get the deciding attempt's values, and OnFinish runs once. A waiter polls only an idempotent
// method, and a fallback does not replace a stream's failure.
//
// Each attempt of an idempotent call has its own reply. So a codec other than protobuf must decode
// into a new zero value, and a unary reply that is not a pointer makes the call count as not
// idempotent. Do not change such a codec's request after starting a stream with it.
package resilientgrpc
