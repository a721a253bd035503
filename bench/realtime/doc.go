// Package realtime confirms six of the simulated scenarios in real time, with an http.Client and
// a server on loopback. Those of mixed traffic run with no library, the transport and the middleware.
//
// A busy machine would change the results, so the tests run only for make realtime.
package realtime
