// Package scenarios holds Holdfast's standard stack and its server middleware to their
// targets in the worlds of package simulate, and measures its peers in the same worlds.
package scenarios
