package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePort returns a loopback port that nothing listens on. It is below those
// that the kernel hands out, so that it is likely to stay free.
func FreePort() (port string, err error) {
	for range 100 {
		port = strconv.Itoa(12000 + rand.N(20000))
		var l net.Listener
		l, err = net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			return port, l.Close()
		}
	}
	return "", fmt.Errorf("finding a free port: %w", err)
}
