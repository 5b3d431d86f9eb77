// Package version says which build of Muster this is.
package version

// Release is the product's version.
const Release = "1.1.0"

// commit is set by the linker, and never changes while the program runs.
var commit = "unknown"

// Commit returns the commit that the program was built from.
func Commit() string { return commit }
