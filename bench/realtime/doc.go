// Package realtime confirms three of the simulated scenarios in real time, with an
// http.Client on Holdfast's transport and a server on loopback.
//
// A busy machine would change the results, so the tests run only for make realtime.
package realtime
