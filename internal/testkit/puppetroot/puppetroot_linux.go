// Package puppetroot runs real Puppet for tests, with mco and mcod beside it, in a throw-away
// copy of the Debian system that .ci/install/puppet.sh makes. It needs root.
//
// Facter asks cloud metadata addresses for some facts. So a Root has no network but loopback,
// and those facts are blocked. [New] checks both before it returns.
//
//	root := puppetroot.New(t)
//	root.WriteFile("/tmp/site.pp", "file { '/tmp/x': content => 'x' }")
//	root.Run("puppet", "apply", "--detailed-exitcodes", "/tmp/site.pp").Expect(2)
package puppetroot

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// Hostname is the full name of every Root, and so Puppet's certname. It resolves to 127.0.0.1,
// as "puppet" and "localhost" do.
const Hostname = "node.example.test"

// Patience is how long Run waits. Puppet is slow on a busy machine.
const Patience = 5 * time.Minute

// A Root is a Debian system with its own files, processes and loopback. It has no init system.
// When the test ends, its processes are killed and its files are discarded. Parallel tests can
// each have one.
type Root struct {
	t testing.TB
	// first is process 1 of the system. It holds the namespaces.
	first *fleettest.Process
	files *os.Root
	// Env is the whole environment of the processes that are started afterwards.
	Env []string
}

// boot runs as process 1, with the system, a scratch directory, Muster's programs and the host
// name as arguments. It ends when its stdin is closed, and the kernel then kills the others.
const boot = `
cd "$2"
mkdir upper work root
mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" overlay root
mount -t proc proc root/proc
mount --bind -o ro root/proc/sys root/proc/sys
mount -t sysfs -o ro sysfs root/sys
mkdir -p root/opt/muster
mount --bind -o ro "$3" root/opt/muster
ln -s /opt/muster/mco /opt/muster/mcod root/usr/bin
echo "$4" >root/etc/hostname
echo "127.0.0.1 $4 ${4%%.*} localhost puppet" >root/etc/hosts
: >root/etc/resolv.conf
exec chroot root sh -ec 'hostname -F /etc/hostname; ip link set lo up; echo ready; cat; exit'
`

// New makes a Root, in which /usr/bin/mco and /usr/bin/mcod are links to the programs under test.
func New(t testing.TB) *Root {
	t.Helper()
	scratch := t.TempDir()
	script := filepath.Join(scratch, "boot")
	fleettest.Check(t, os.WriteFile(script, []byte(boot), 0o600))
	cmd := exec.Command("sh", "-e", script, system(t), scratch, fleettest.Bin(t), Hostname)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		// Go also makes every mount private in a namespace that is made this way.
		Unshareflags: syscall.CLONE_NEWNS,
	}
	r := &Root{t: t, Env: []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/root", "USER=root", "LANG=C.UTF-8", "MUSTER_NO_REBOOT=1",
	}}
	cmd.Env = r.Env
	_, err := cmd.StdinPipe()
	r.check(err)
	r.first = fleettest.Start(t, cmd)
	r.first.AwaitOutput("ready\n")
	r.files, err = os.OpenRoot(r.proc("root"))
	r.check(err)
	t.Cleanup(func() { r.files.Close() })
	r.check(errors.Join(r.checkNetwork(), r.checkBlocklist()))
	return r
}

// system returns the directory that .ci/install/puppet.sh filled.
func system(t testing.TB) string {
	t.Helper()
	tools := os.Getenv("MUSTER_TOOLS")
	if tools == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			t.Fatal(err)
		}
		tools = filepath.Join(cache, "muster-tools")
	}
	if _, err := os.Stat(filepath.Join(tools, "puppet", "contents")); err != nil {
		t.Fatalf("run .ci/install/puppet.sh with MUSTER_TOOLS=%s: %v", tools, err)
	}
	return filepath.Join(tools, "puppet", "root")
}

func (r *Root) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *Root) proc(name string) string {
	return filepath.Join("/proc", strconv.Itoa(r.first.PID()), name)
}

// Start starts a program in the background. The process can be signalled, but its PID is the
// one that the test sees, which differs from the one inside.
func (r *Root) Start(program string, args ...string) *fleettest.Process {
	r.t.Helper()
	enter := []string{
		"--target", strconv.Itoa(r.first.PID()), "--net", "--mount", "--uts", "--ipc", "--root", "--wd", "--", program,
	}
	cmd := exec.Command("nsenter", append(enter, args...)...)
	cmd.Env = r.Env
	// To enter the PID namespace itself, nsenter would fork, and then pass on no signals.
	var process *fleettest.Process
	r.check(r.inNamespace("pid", func() { process = fleettest.Start(r.t, cmd) }))
	return process
}

// Run runs a program to its end.
func (r *Root) Run(program string, args ...string) fleettest.Result {
	r.t.Helper()
	return r.Start(program, args...).WaitFor(Patience)
}

// Shell runs a script with `sh -e`.
func (r *Root) Shell(script string) fleettest.Result {
	r.t.Helper()
	return r.Run("sh", "-ec", script)
}

// WriteFile writes a file that everybody can read, and makes its directory if need be.
func (r *Root) WriteFile(name, text string) {
	r.t.Helper()
	r.write(name, []byte(text), 0o644)
}

func (r *Root) write(name string, content []byte, mode fs.FileMode) {
	r.t.Helper()
	r.check(r.files.MkdirAll(path.Dir(relative(name)), 0o755))
	r.check(r.files.WriteFile(relative(name), content, mode))
}

// ReadFile returns a file's text. It cannot follow a link to an absolute path, such as /var/run.
func (r *Root) ReadFile(name string) string {
	r.t.Helper()
	content, err := r.files.ReadFile(relative(name))
	r.check(err)
	return string(content)
}

// Exists reports whether there is a file, a directory or a link with that name.
func (r *Root) Exists(name string) bool {
	r.t.Helper()
	_, err := r.files.Lstat(relative(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	r.check(err)
	return true
}

// Copy copies a file, or the files under a directory, from this machine. It keeps their modes.
func (r *Root) Copy(source, destination string) {
	r.t.Helper()
	source = filepath.Clean(source)
	r.check(filepath.Walk(source, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		below, err := filepath.Rel(source, name)
		if err != nil {
			return err
		}
		content, err := os.ReadFile(name)
		if err == nil {
			r.write(path.Join(destination, below), content, info.Mode().Perm())
		}
		return err
	}))
}

func relative(name string) string { return strings.TrimPrefix(name, "/") }
