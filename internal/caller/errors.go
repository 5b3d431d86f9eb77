package caller

import "example.org/muster/internal/wire/bus"

// These errors of the connection reach those who use a transport.
var (
	ErrCannotConnect = bus.ErrCannotConnect
	ErrDisconnected  = bus.ErrDisconnected
	ErrStockServer   = bus.ErrStockServer
)
