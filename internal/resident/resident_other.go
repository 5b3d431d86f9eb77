//go:build !linux

// Package resident keeps the daemon's resident set small.
package resident

// Trim does nothing here: it needs Linux's account of which pages are unchanged.
func Trim() {}
