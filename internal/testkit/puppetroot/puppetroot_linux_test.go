//go:build puppet

package puppetroot

import (
	"os"
	"strings"
	"testing"
)

func TestARootIsSeparateFromTheMachineAndFromOtherRoots(t *testing.T) {
	t.Parallel()
	first, second := New(t), New(t)
	first.WriteFile("/etc/only-in-the-first", "text")
	first.Run("cat", "/etc/only-in-the-first").Expect(0, "text")
	_, err := os.Stat(system(t) + "/etc/only-in-the-first")
	if err == nil || second.Exists("/etc/only-in-the-first") {
		t.Error("a file is seen outside its root")
	}

	first.Listen("127.0.0.1:8140")
	first.AwaitListener("127.0.0.1:8140")
	first.Run("ss", "-ltn").Expect(0, "127.0.0.1:8140")
	second.Listen("127.0.0.1:8140")

	sleeper := first.Start("sh", "-c", "echo started; exec sleep 1000")
	sleeper.AwaitOutput("started")
	first.Run("pgrep", "-f", "sleep 1000").Expect(0)
	second.Run("pgrep", "-f", "sleep 1000").Expect(1)
	sleeper.Stop()
	first.Run("pgrep", "-f", "sleep 1000").Expect(1)
	first.Run("mcod", "--version").Expect(0)
}

// Facter is not run here, since its guards are broken on purpose.
func TestTheGuardsNoticeWhatIsWrong(t *testing.T) {
	t.Parallel()
	root := New(t)
	for text, want := range map[string]string{
		`facts : { blocklist : [ "ec2_metadata"`:                                           "does not parse",
		`facts : { blocklist : [ "ec2_metadata", "ec2_userdata", "az_metadata", "gce" ] }`: "does not block cloud",
	} {
		root.WriteFile("/etc/facter/facter.conf", text)
		if err := root.checkBlocklist(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: got %v, want %q", text, err, want)
		}
	}
	root.Shell("ip link add one type veth peer name two; ip link set one up").Expect(0)
	if root.checkNetwork() == nil {
		t.Error("a second interface was not noticed")
	}
}

func TestPuppetsFacterHonoursTheBlocklist(t *testing.T) {
	t.Parallel()
	root := New(t)
	root.WriteFile("/tmp/site.pp", `file { '/tmp/name': content => $facts['networking']['fqdn'] }`)
	root.Run("puppet", "apply", "--debug", "--detailed-exitcodes", "/tmp/site.pp").
		Expect(2, "blocking collection of ec2_metadata ec2_userdata az_metadata gce cloud facts")
	if got := root.ReadFile("/tmp/name"); got != Hostname {
		t.Errorf("the host's name is %q", got)
	}
}
