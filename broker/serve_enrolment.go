package broker

import (
	"example.org/muster/broker/internal/registrar"
	"example.org/muster/internal/wire/protocol"
)

// serveTrust sets up enrolment and revocation.
func (b *Broker) serveTrust() error {
	r, err := registrar.New(registrar.Options{
		Config: b.cfg, Log: b.log, Gate: b.gate, Store: b.store,
		InRoster: b.roster.Has, Connections: b.door.grants, DisconnectIf: b.door.disconnectIf,
		Notify: func(notice protocol.Notice) { publish(b, protocol.Notices, notice) },
	})
	if err != nil {
		return err
	}
	r.Register(b.mux)
	b.background(r.Run)
	return nil
}
