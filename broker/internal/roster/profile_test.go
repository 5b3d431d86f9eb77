package roster

import (
	"testing"

	"example.org/muster/facts"
	"example.org/muster/internal/wire/protocol"
)

func TestProfilesAreHeldOnceAndOnlyWhileUsed(t *testing.T) {
	r := &Roster{
		nodes:    map[string]*node{},
		schemas:  map[protocol.Digest]*schema{},
		profiles: map[protocol.Digest]*profile{},
	}
	declare := func(identity, version string) *registration {
		set, err := facts.Parse([]byte("name: " + identity))
		if err != nil {
			t.Fatal(err)
		}
		reg := newRegistration(identity, record{Registration: protocol.Registration{
			Version: version, Collectives: []string{"main"}, Facts: set, Classes: []string{identity},
		}})
		r.register(r.node(identity), reg, nil)
		return reg
	}
	a, b := declare("a", "1").Registration, declare("b", "1").Registration
	if name, _ := b.Facts.Lookup("name"); &a.Collectives[0] != &b.Collectives[0] || name.String() != "b" ||
		b.Classes[0] != "b" {
		t.Errorf("b must share its collectives and no more: %+v", b)
	}
	r.register(r.node("a"), r.node("a").reg.Load(), nil) // As when it reconnects.
	declare("a", "2")
	if len(r.profiles) != 2 {
		t.Errorf("%d profiles for two versions", len(r.profiles))
	}
	r.remove(r.node("a"))
	r.remove(r.node("b"))
	if len(r.profiles) != 0 {
		t.Errorf("%d profiles are left", len(r.profiles))
	}
}
