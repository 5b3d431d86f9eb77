// Package openfiles tells how many files and sockets this process may have open.
package openfiles

// Split divides the limit into the room for a server's many connections, and a reserve for the rest.
func Split() (room, reserve int) {
	limit := Limit()
	reserve = min(limit/4, 500)
	return limit - reserve, reserve
}
