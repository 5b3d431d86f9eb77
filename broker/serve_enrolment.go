package broker

import (
	"example.org/muster/broker/internal/registrar"
	"example.org/muster/internal/wire/protocol"
)

// serveEnrolment sets up enrolment and revocation.
func (b *Broker) serveEnrolment() error {
	r, err := registrar.New(registrar.Options{
		Config: b.cfg, Log: b.log, Access: b.accessControl, Store: b.store,
		InRoster: b.roster.Has, Connections: b.auth.grants, DisconnectIf: b.auth.disconnectIf,
		Notify: func(notice protocol.Notice) { publish(b, protocol.Notices, notice) },
	})
	if err != nil {
		return err
	}
	r.Register(b.mux)
	b.background(r.Run)
	return nil
}
