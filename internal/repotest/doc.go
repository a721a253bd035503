// Package repotest tests the repository as a whole: its docs, imports, examples and style.
package repotest
