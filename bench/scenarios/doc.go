// Package scenarios holds Holdfast's standard stack to its targets in the worlds of
// package simulate, and measures its peers in the same worlds.
package scenarios
