// Package protocol is the kit for an adapter that runs a protocol's calls through a pipeline. The
// HTTP and gRPC adapters are made with it.
//
// [Client] fits the standard stack to the protocol. [Call] decides whether a request may be sent
// again, and where, so that a write runs once under any pipeline. [Server] admits requests
// through a limiter. [Routes] tells requests apart by their paths.
package protocol
