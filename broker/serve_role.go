package broker

import (
	"context"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func (b *Broker) serveRole() error {
	bus.Handle(b.mux, protocol.KindCaller, protocol.OpRole, bus.SmallQuestion,
		func(_ context.Context, from protocol.Peer, _ struct{}) (protocol.CallerRole, error) {
			return protocol.CallerRole{Name: from.Name, Role: b.accessControl.Role(from.Name)}, nil
		})
	return nil
}
