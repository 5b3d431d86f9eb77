package hub

import (
	"example.org/muster/internal/protocol"
	"example.org/muster/internal/registrar"
)

// serveTrust sets up enrolment and revocation.
func (h *Hub) serveTrust() error {
	r, err := registrar.New(registrar.Options{
		Config: h.cfg, Log: h.log, Gate: h.gate, Store: h.store,
		InRoster: h.roster.Has, Connections: h.door.grants, DisconnectIf: h.door.disconnectIf,
		Notify: func(notice protocol.Notice) { publish(h, protocol.Notices, notice) },
	})
	if err != nil {
		return err
	}
	r.Register(h.mux)
	h.background(r.Run)
	return nil
}
