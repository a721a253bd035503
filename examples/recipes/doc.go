// Package recipes has the code of the guides in docs/guides, one task to a file. Copy a recipe and
// adapt it, rather than import it. The recipe for testing a configuration is in config_test.go.
package recipes
