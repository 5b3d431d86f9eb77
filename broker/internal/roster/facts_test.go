package roster

import (
	"fmt"
	"strings"
	"testing"

	"example.org/muster/internal/wire/protocol"
)

func TestTheFactsOf30000NodesComeInBoundedPages(t *testing.T) {
	r := &Roster{nodes: map[string]*node{}, loaded: make(chan struct{})}
	close(r.loaded)
	var names []string
	for i := range 30_000 {
		name := fmt.Sprintf("node%05d", i)
		var rec record
		text := fmt.Sprintf(`{"name":%q,"padding":%q}`, name, strings.Repeat("x", 1000))
		if err := rec.Registration.Facts.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		r.node(name).reg.Store(newRegistration(name, rec))
		names = append(names, name)
	}
	for _, q := range []protocol.FactsQuery{{Paths: []string{"name"}}, {All: true}} {
		for q.Names = names; len(q.Names) > 0; {
			page, err := r.Facts(t.Context(), &q)
			size := 0
			for i, entry := range page.Nodes {
				size += len(entry.Facts)
				if !strings.HasPrefix(string(entry.Facts), `{"name":"`+q.Names[i]+`"`) {
					t.Fatalf("%s has %.40s", q.Names[i], entry.Facts)
				}
			}
			count := len(page.Nodes)
			if err != nil || count == 0 || count > protocol.MaxFactsNames || size > protocol.FactsPageSize+2000 {
				t.Fatalf("a page has %d nodes and %d bytes, and the error %v", count, size, err)
			}
			q.Names = q.Names[count:]
		}
	}
}
