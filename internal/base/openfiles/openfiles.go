// Package openfiles tells how many files and sockets this process may have open.
package openfiles

// Reserve returns how much of the limit a server should keep from its many connections.
func Reserve() int { return min(Limit()/4, 500) }
