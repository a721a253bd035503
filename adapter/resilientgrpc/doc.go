// Package resilientgrpc runs gRPC calls through a pipeline, and sheds load in
// gRPC servers.
//
// [NewClientInterceptors] with zero options gives the standard stack. With any
// pipeline, a method that is not marked idempotent is sent again only if it never
// left, or the server refused it before any headers; a server can delay or forbid a
// retry; and a stream that has delivered a message is never restarted.
//
// [NewServerInterceptors] refuses the calls that a limiter does not admit, and
// tells their clients when to come back.
package resilientgrpc
