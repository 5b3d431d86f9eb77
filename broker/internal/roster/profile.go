package roster

import (
	"encoding/json"

	"example.org/muster/internal/wire/protocol"
)

// A profile is the part of a registration that most nodes have in common, so
// that a broker holds it once.
type profile struct {
	declared protocol.Registration // Without facts or classes.
	agents   []string
	users    int
}

func commonFields(d protocol.Registration) protocol.Registration {
	return protocol.Registration{
		Version: d.Version, Features: d.Features, Collectives: d.Collectives, Ephemeral: d.Ephemeral,
		Agents: d.Agents, Inactive: d.Inactive, Functions: d.Functions, AgeLimits: d.AgeLimits,
	}
}

func profileKey(d protocol.Registration) protocol.Digest {
	text, _ := json.Marshal(commonFields(d)) // It was decoded from JSON.
	return protocol.Sum(text)
}

// share makes a new registration use the roster's shared copy of its profile.
func (r *Roster) share(reg *registration) {
	p := r.profiles[reg.profile]
	if p == nil {
		p = &profile{declared: commonFields(reg.Registration), agents: reg.subject.Agents}
		r.profiles[reg.profile] = p
	}
	p.users++
	shared := p.declared
	shared.Facts, shared.Classes = reg.Registration.Facts, reg.Registration.Classes
	shared.Bundle = reg.Registration.Bundle
	reg.Registration, reg.subject.Agents = shared, p.agents
}

func (r *Roster) unshare(reg *registration) {
	p := r.profiles[reg.profile]
	p.users--
	if p.users == 0 {
		delete(r.profiles, reg.profile)
	}
}
