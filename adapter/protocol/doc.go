// Package protocol is the kit for an adapter that runs a protocol's calls through a pipeline. The
// HTTP and gRPC adapters are made with it.
//
// [Client] fits the standard stack to the protocol. [Call] decides whether a request may be sent
// again, and where, so that a write runs once under any pipeline. [Server] admits requests
// through a limiter. [Routes] tells requests apart by their paths.
//
// # Derived routes
//
// A segment that does not look like a word never has a name: a number, UUID, hash, token or address, or any that is
// not ASCII. A position is folded at its 13th word, or at any new one once there are 28 routes. Words that were used three
// times keep their names, and another gets one if it makes up about a sixteenth of the unnamed requests there.
//
// A route has at most 130 bytes. When room is short, one that has been unused for five to ten minutes is forgotten.
package protocol
