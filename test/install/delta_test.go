package install_test

import (
	"os"
	"path/filepath"

	"example.org/muster/client"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

func deltas(f *fleet) {
	served := func(p push) string { return filepath.Join(f.folder, p.Digest.String()) }
	delta := func(base, p push) string {
		return string(pkitest.Must(bundle.Delta(pkitest.Must(os.ReadFile(served(base))), pkitest.Must(os.ReadFile(served(p))))))
	}
	f.StartAll()
	one, two := f.sign("alice", 1, version("one")), f.sign("alice", 2, version("two"))
	three, four := f.sign("alice", 3, version("three")), f.sign("alice", 4, version("four"))
	f.push(one)

	// The whole bundle is wrong, so only the delta can install it.
	f.write(served(two)+".delta", delta(one, two))
	forged := delta(two, f.sign("alice", 3, version("thrEe")))
	f.write(served(two), "wrong")
	f.push(two)
	f.restart()
	f.expectInForce("two")

	// A delta to other content gives way to the whole bundle, and is not used if that is wrong too.
	whole := fleettest.Read(f.t, served(three))
	f.write(served(three)+".delta", forged)
	f.write(served(three), "wrong")
	f.expect(f.install(three), client.Failed, "not installed")
	f.write(served(three), whole)
	f.push(three)
	f.expectInForce("three")

	f.write(served(four)+".delta", delta(three, four))
	f.write(f.NodeFile(f.node, "state", "bundles", "3.bundle"), "damaged")
	f.push(four)
	f.expectInForce("four")
}
