// Package soak sends 100,000 HTTP requests through Holdfast's transport to a
// loopback server that fails, stalls and resets at random, and checks that
// nothing leaks and that no POST is stored twice.
//
//	go test -race -v ./soak -seed 7
//
// The seed fixes each request's kind and the fault of each of its arrivals.
// Scheduling still decides which other requests a broken connection takes along.
//
// It does not count the bodies that net/http takes from GetBody for its own HTTP/2 replays, some of
// which it leaves unclosed with or without this transport.
package soak
