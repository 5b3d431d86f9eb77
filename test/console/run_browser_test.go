//go:build browser && unix

package console

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/browsertest"
)

func TestRunInBrowser(t *testing.T) {
	f := newRunFleet(t)
	f.rollingBook()
	f.start("db1", "web1", "web2", "web3")
	f.Nodes["web3"].Stop()
	tab := browsertest.Open(t, f.ui, "/run")
	tab.AwaitText("#run-choices", "roll.yaml", "<b>web</b>", "read-only", "changing")
	tab.Screenshots("run-choose")

	tab.Type("[name=search]", "filemgr put")
	tab.AwaitGone(`a[href$="shell.run"]`)
	tab.Click(`a[href$="filemgr.put"]`)
	tab.Type(`[name="in.content"]`, "hunter2")
	tab.Type(`[name="in.mode"]`, "rw")
	tab.AwaitText(".run-error", "must match")
	if address := tab.Address(); strings.Contains(address, "hunter2") || !strings.Contains(address, "in.mode=rw") {
		t.Errorf("the address is %s", address)
	}
	tab.Screenshots("run-error")
	tab.Back()
	tab.Await("#run-choose")

	tab.Go("/run?action=shell.run")
	tab.AwaitText("#run-plan", "Choose the targets")
	tab.Type("[name=q]", "role=web")
	tab.Type(`[name="in.command"]`, f.markCommand())
	tab.Type("[name=canary]", "1")
	tab.Type("[name=reason]", "<img src=x> due")
	tab.AwaitText("#run-command", "<img src=x> due")
	tab.Reload()
	tab.AwaitText("#run-plan", "3 targets", "1 down", "Canary")
	tab.Screenshots("run-form")
	tab.Click("#run-dry")
	tab.AwaitText("#dialog", "would run it")
	tab.Click("#dialog [data-close]")
	tab.Click("#run-review")
	tab.AwaitText("#dialog", "Run shell.run on 3 nodes?", "<img src=x> due")
	tab.Screenshots("run-confirm")
	tab.DoubleClick("#run-start")
	tab.AwaitTrue(`location.pathname.startsWith('/jobs/')`)
	tab.Reload()
	f.ended(tab.Address())
	f.mark.Expect("web1", "web2")
}

func TestPlaybookInBrowser(t *testing.T) {
	f := newRunFleet(t)
	f.rollingBook()
	f.start("web1", "web2", "web3")
	command, mend := f.failOnWeb2()
	tab := browsertest.Open(t, f.ui, "/run?playbook=roll.yaml")
	tab.Type(`[name="in.first"]`, command)
	tab.AwaitText("#run-command", "mended")
	tab.Screenshots("playbook-form")
	tab.Click("#run-review")
	tab.AwaitText("#dialog", "Run roll.yaml on 3 nodes?")
	tab.Click("#run-start")
	tab.AwaitText("#playbook-account", "failed at drain", "web2")
	tab.Await("#playbook-resume")
	tab.Screenshots("playbook-run")
	mend()
	tab.Click("#playbook-resume .primary")
	tab.Await("#run-start")
	tab.Click("#run-start")
	tab.Await(`#playbook-run[data-state="finished"]`)
	f.mark.Expect("web1", "web2", "web3")
}
