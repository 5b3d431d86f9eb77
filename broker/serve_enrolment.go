package broker

import (
	"example.org/muster/broker/internal/registrar"
	"example.org/muster/internal/wire/protocol"
)

// serveEnrolment sets up enrolment and revocation.
func (b *Broker) serveEnrolment() error {
	r, err := registrar.New(registrar.Options{
		Config: b.cfg, Log: b.log, Access: b.accessControl, Store: b.store,
		InRoster: func(identity string) (bool, error) {
			if err := b.roster.CheckLoaded(); err != nil {
				return false, err
			}
			return b.roster.Has(identity), nil
		},
		Connections: b.auth.grants, DisconnectIf: b.auth.disconnectIf,
		Notify: func(notice protocol.Notice) { publish(b.fleetConn, protocol.Notices, notice) },
	})
	if err != nil {
		return err
	}
	b.registrar = r
	r.Register(b.mux)
	b.background(r.Run)
	return nil
}
