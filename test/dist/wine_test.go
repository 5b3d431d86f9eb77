//go:build dist

package dist

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

// A windows is a Wine prefix with the released programs in C:\Muster.
type windows struct {
	t      *testing.T
	prefix string
}

func newWindows(t *testing.T) windows {
	w := windows{t, filepath.Join(t.TempDir(), "prefix")}
	write(t, filepath.Join(w.prefix, ".keep"), "")
	// Wine has a server for each prefix, so this ends only the test's processes.
	t.Cleanup(func() {
		_ = w.command("wineserver", "-k").Run() // It fails if none is left.
		_ = w.command("wineserver", "-w").Run()
	})
	// Services need a wineserver that starts after the prefix is set up, and keeps running.
	for _, args := range [][]string{{"wine", "winecfg", "-v", "win10"}, {"wineserver", "-w"}, {"wineserver", "-p"}, {"wine", "wineboot"}} {
		if err := w.command(args...).Run(); err != nil {
			t.Fatalf("%v: %v", args, err)
		}
	}
	run(t, ".", "x86_64-w64-mingw32-ld", "--shared", "--entry=0", "testdata/bcryptprimitives.def",
		"-o", w.file("windows/system32/bcryptprimitives.dll")).Expect(0)
	name := "muster-" + version.Release + "-windows-amd64"
	run(t, w.file(""), "unzip", "-q", built(t, name+".zip")).Expect(0)
	if err := os.Rename(w.file(name), w.file("Muster")); err != nil {
		t.Fatal(err)
	}
	return w
}

// file returns this machine's name for a file on drive C.
func (w windows) file(path string) string { return filepath.Join(w.prefix, "drive_c", path) }

func (w windows) command(args ...string) *exec.Cmd {
	// Wine needs the address 0x7ffe0000, and fails to start about once in a few thousand times
	// because Linux has put the heap there. Without randomization, the heap stays well below it.
	cmd := exec.Command("setarch", append([]string{"--addr-no-randomize"}, args...)...)
	// Without these overrides Wine offers to download Mono and Gecko.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(w.prefix), "LANG=C.UTF-8",
		"WINEPREFIX=" + w.prefix, "WINEDEBUG=-all,err+virtual", "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe="}
	return cmd
}

func (w windows) run(program string, args ...string) fleettest.Result {
	w.t.Helper()
	return fleettest.Start(w.t, w.command(append([]string{"wine", `C:\Muster\` + program + ".exe"}, args...)...)).Wait()
}

func TestWindowsNodeUnderWine(t *testing.T) {
	w := newWindows(t)
	dir, bin, port := t.TempDir(), fleettest.Bin(t), freePort()
	mco := func(t *testing.T, args ...string) fleettest.Result {
		t.Helper()
		return run(t, dir, append([]string{filepath.Join(bin, "mco"), "--config", "client.cfg"}, args...)...)
	}
	rpc := func(t *testing.T, args ...string) fleettest.Result {
		t.Helper()
		return mco(t, append([]string{"rpc", "-I", "win01", "--json", "--timeout", "60"}, args...)...)
	}
	online := func(t *testing.T, args ...string) {
		t.Helper()
		fleettest.Eventually(t, "the node is found", func() bool { return mco(t, append([]string{"find"}, args...)...).Stdout == "win01\n" })
	}
	run(t, dir, filepath.Join(bin, "mcod"), "init", "--dir", ".", "--host", "127.0.0.1", "--port", port, "--operator", "alice").Expect(0)
	fleettest.Start(t, exec.Command(filepath.Join(bin, "mcod"), "broker", "--config", filepath.Join(dir, "broker.cfg"))).AwaitOutput("listening")

	const etc = "ProgramData/Muster/etc/"
	w.run("mcod", "join", strings.TrimSpace(mco(t, "token", "create").Expect(0).Stdout), "--identity", "win01").Expect(0)
	write(t, w.file(etc+"server.cfg.d/site.cfg"), "\ufeffplugin.shell.activate_agent = true\r\nplugin.system.allow_reboot = false\r\nplugin.sdb.site.driver = file\r\nplugin.sdb.site.dir = C:\\secrets\r\n")
	write(t, w.file(etc+"policies/secrets.policy"), "policy default deny\r\nallow\tcert=alice\t*\t*\t*\r\n")
	write(t, w.file("secrets/password"), "open-sesame-42")
	w.run("mcod", "--check").Expect(0, `C:\ProgramData\Muster\etc\server.cfg is valid`)
	// Wine shows a file of another Unix user as another account's.
	write(t, w.file("ProgramData/Muster/state/planted"), "")
	for _, path := range []string{"ProgramData/Muster", etc + "policies/secrets.policy", "ProgramData/Muster/state/planted"} {
		run(t, dir, "chown", "61001", w.file(path)).Expect(0)
		w.run("mcod", "--check").Expect(1, filepath.Base(path)+" belongs to", "/setowner")
		w.run("mcod", "service", "install").Expect(1, filepath.Base(path)+" belongs to")
		run(t, dir, "chown", "0", w.file(path)).Expect(0)
	}
	w.run("mcod", "service", "install").Expect(0)
	w.run("mcod", "service", "install").Expect(0)
	w.run("mcod", "service", "start").Expect(0, "running")
	defer func() {
		if log, _ := os.ReadFile(w.file("ProgramData/Muster/state/mcod.log")); t.Failed() {
			t.Logf("the node's log:\n%s", log)
		}
	}()
	online(t)

	for name, test := range map[string]func(*testing.T){
		"ping":  func(t *testing.T) { mco(t, "ping").Expect(0, "win01") },
		"facts": func(t *testing.T) { rpc(t, "rpcutil", "get_fact", "fact=kernel").Expect(0, `"windows"`) },
		"shell": func(t *testing.T) {
			rpc(t, "shell", "run", `command=echo "from" %OS%`).Expect(0, `\"from\" Windows_NT`)
			rpc(t, "shell", "run", "command=exit 3").Expect(2, `"exitcode":3`)
		},
		"shell job": func(t *testing.T) {
			rpc(t, "shell", "start", `command=echo done>C:\job.txt`).Expect(0)
			fleettest.Eventually(t, "the job has run", func() bool {
				text, _ := os.ReadFile(w.file("job.txt"))
				return string(text) == "done\r\n"
			})
		},
		"filemgr": func(t *testing.T) {
			rpc(t, "filemgr", "touch", `file=C:\touched.txt`).Expect(0)
			rpc(t, "filemgr", "status", `file=C:\touched.txt`).Expect(0, "d41d8cd98f00b204e9800998ecf8427e")
			rpc(t, "filemgr", "remove", `file=C:\touched.txt`).Expect(0)
			write(t, filepath.Join(dir, "sent"), "contents")
			mco(t, "file", "put", "sent", `C:\put.txt`, "-I", "win01").Expect(0)
			if got := read(w.file("put.txt")); got != "contents" {
				t.Errorf("the node wrote %q", got)
			}
			write(t, filepath.Join(dir, "tree", "sub", "sent"), "in a tree")
			mco(t, "file", "put", "-r", "tree", `C:\tree`, "-I", "win01").Expect(0, "3 created")
			if got := read(w.file("tree/sub/sent")); got != "in a tree" {
				t.Errorf("the node wrote %q", got)
			}
			mco(t, "file", "get", "-r", `C:\tree`, "fetched", "-I", "win01").Expect(0)
			if got := read(filepath.Join(dir, "fetched", "win01", "tree", "sub", "sent")); got != "in a tree" {
				t.Errorf("the copy holds %q", got)
			}
		},
		"process": func(t *testing.T) { rpc(t, "process", "list", "pattern=mcod").Expect(0, "mcod.exe") },
		"service": func(t *testing.T) {
			rpc(t, "service", "status", "service=mcod").Expect(0, `"running"`, `"enabled":true`)
			rpc(t, "service", "start", "service=Spooler").Expect(0, `"running"`)
			rpc(t, "service", "stop", "service=Spooler").Expect(0, `"stopped"`)
		},
		"own service": func(t *testing.T) {
			started := func() int64 {
				var stats struct{ StartTime int64 }
				fleettest.Check(t, json.Unmarshal(rpc(t, "rpcutil", "daemon_stats").Expect(0).Entries()["win01"].Data, &stats))
				return stats.StartTime
			}
			before := started()
			// The start time is in whole seconds, and a restart can take less than one.
			fleettest.Eventually(t, "a later second has begun", func() bool { return time.Now().Unix() > before })
			rpc(t, "service", "restart", "service=mcod").Expect(0, `"running"`, `"changed":true`)
			if after := started(); after <= before {
				t.Errorf("the daemon started at %d, and before the restart at %d", after, before)
			}
		},
		"system": func(t *testing.T) {
			rpc(t, "system", "status").Expect(0, `"load1":null`, `"reboot_required":`)
			rpc(t, "system", "disk", `path=C:\windows`).Expect(0, `"mount":"C:\\"`)
			const key = `HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\WindowsUpdate\Auto Update\RebootRequired`
			fleettest.Start(t, w.command("wine", "reg", "add", key, "/f")).Wait().Expect(0)
			rpc(t, "system", "status").Expect(0, `"reboot_required":true`, "Windows Update")
		},
		"nettest": func(t *testing.T) {
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			_, open, _ := net.SplitHostPort(listener.Addr().String())
			rpc(t, "nettest", "connect", "fqdn=127.0.0.1", "port="+open).Expect(0, `"connect":true`)
			listener.Close()
			rpc(t, "nettest", "connect", "fqdn=127.0.0.1", "port="+open).Expect(2, "refused")
		},
		"secrets": func(t *testing.T) {
			result := rpc(t, "shell", "run", `command=echo %KEY% & echo %KEY%>C:\key.txt`, "--secret", "env.KEY=sdb://site/password").Expect(0)
			if strings.Contains(result.Stdout, "sesame") || !strings.Contains(read(w.file("key.txt")), "open-sesame-42") {
				t.Error(result)
			}
		},
	} {
		t.Run(name, test)
	}

	client := `Z:` + strings.ReplaceAll(filepath.Join(dir, "client.cfg"), "/", `\`)
	w.run("mco", "ping", "--config", client, "--all", "--connection-timeout", "30").Expect(0, "win01")
	// Wine does not keep the ACLs that Muster sets; it derives one from a file's mode.
	run(t, w.file(etc), "chmod", "644", "node/node.key").Expect(0)
	w.run("mcod", "doctor").Expect(2, "node.key holds a secret", "icacls")
	run(t, w.file(etc), "chmod", "600", "node/node.key").Expect(0)
	w.run("mcod", "doctor").Expect(0, "in step with")

	build := exec.Command("go", "test", "-c", "-o", w.file("Muster/secrets.exe"), "./internal/data/secrets")
	build.Dir, build.Env = fleettest.Root(t), append(os.Environ(), "GOOS=windows")
	fleettest.Start(t, build).Wait().Expect(0)
	w.run("secrets", "-test.v", "-test.run", "TestConjurRegistry|TestConjurCredentialManager").Expect(0, "PASS: TestConjurRegistry", "PASS: TestConjurCredentialManager")

	write(t, w.file(etc+"other.yaml"), "colour: green\r\n")
	write(t, w.file(etc+"server.cfg.d/facts.cfg"), "plugin.yaml = ..\\other.yaml\r\n")
	w.run("mcod", "service", "reload").Expect(0)
	online(t, "-F", "colour=green")
	w.run("mcod", "service", "stop").Expect(0)
	fleettest.Eventually(t, "the node is down", func() bool { return mco(t, "ping").Code == 3 })

	write(t, w.file(etc+"server.cfg.d/facts.cfg"), "loglevel = loud\r\n")
	w.run("mcod", "service", "start").Expect(1, "mcod --check")
	w.run("mcod", "service", "uninstall").Expect(0)
	w.run("mcod", "service", "start").Expect(1, "mcod service install")
}
