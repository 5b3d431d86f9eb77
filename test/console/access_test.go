//go:build unix

package console

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

func TestWhoMayUseTheConsole(t *testing.T) {
	t.Parallel()
	ui := consoletest.Start(t, fleettest.Up(t, "--nodes", "1"))
	ui.Await("/status", "cert=operator")

	type headers = map[string]string
	for _, c := range []struct {
		name, method, host string
		headers            headers
		status             int
		content            bool
	}{
		{name: "signed in", method: "GET", status: 200, content: true},
		{name: "forwarded", method: "POST", host: "localhost:9", status: 200, content: true,
			headers: headers{"Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"}},
		{name: "IPv6", method: "GET", host: "[::1]:9", status: 200, content: true},
		{name: "no secret gets the shell", method: "GET", headers: headers{"Authorization": ""}, status: 200},
		{name: "no secret", method: "POST", headers: headers{"Authorization": ""}, status: 401},
		{name: "empty secret", method: "GET", headers: headers{"Authorization": "Bearer "}, status: 401},
		{name: "wrong secret", method: "GET", headers: headers{"Authorization": "Bearer x" + ui.Secret[1:]}, status: 401},
		{name: "other name", method: "GET", host: "other.test", status: 421},
		{name: "name that begins alike", method: "GET", host: "127.0.0.1.other.test:80", status: 421},
		{name: "other origin", method: "POST", headers: headers{"Origin": "http://other.test"}, status: 403},
		{name: "other port", method: "POST", headers: headers{"Origin": "http://127.0.0.1:9"}, status: 403},
		{name: "hidden origin", method: "POST", headers: headers{"Origin": "null"}, status: 403},
		{name: "same site", method: "GET", headers: headers{"Sec-Fetch-Site": "same-site"}, status: 403},
		{name: "a link gets the shell", method: "GET", status: 200,
			headers: headers{"Authorization": "", "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}},
		{name: "frame", method: "GET", status: 403,
			headers: headers{"Authorization": "", "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}},
	} {
		r := ui.Request(c.method, "/status", "")
		if c.host != "" {
			r.Host = c.host
		}
		for name, value := range c.headers {
			r.Header.Set(name, value)
		}
		response, body := ui.Send(r)
		if response.StatusCode != c.status || strings.Contains(body, "cert=operator") != c.content {
			t.Errorf("%s: %s: %.200s", c.name, response.Status, body)
		}
		policy := response.Header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") ||
			response.Header.Get("Set-Cookie") != "" || response.Header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("%s: the header is %v", c.name, response.Header)
		}
	}

	_, token, _ := strings.Cut(ui.NextAddress(), "#token=")
	for _, try := range []struct {
		token  string
		status int
	}{{"", 401}, {token[1:], 401}, {token, 200}, {token, 401}} {
		response, body := ui.Send(ui.Request(http.MethodPost, "/session", try.token))
		if response.StatusCode != try.status || (body == ui.Secret) != (try.status == 200) {
			t.Errorf("signing in with %q: %s, want %d", try.token, response.Status, try.status)
		}
	}
	ui.Signal(os.Interrupt)
	if r := ui.Wait().Expect(0); strings.Contains(r.Stdout+r.Stderr, ui.Secret) {
		t.Error("mco ui printed its secret")
	}
}

func TestTheBrowserGetsItsTokenInAPrivateFile(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	browser := filepath.Join(f.Dir, "browser")
	f.Append(browser, "#!/bin/sh", `echo "$@" >"$0.new" && mv "$0.new" "$0.args"`)
	fleettest.Check(t, os.Chmod(browser, 0o700))
	f.Env = append(f.Env, "BROWSER="+browser)
	ui := consoletest.SignIn(t, f.StartMCO("ui"))
	fleettest.Eventually(t, "the browser starts", func() bool {
		_, err := os.Stat(browser + ".args")
		return err == nil
	})

	file := strings.TrimSpace(fleettest.Read(t, browser+".args"))
	info, err := os.Stat(file)
	fleettest.Check(t, err)
	token := regexp.MustCompile(`#token=(\w+)`).FindStringSubmatch(fleettest.Read(t, file))[1]
	if info.Mode().Perm() != 0o600 || strings.Contains(file, token) {
		t.Errorf("the browser got %s, with mode %v", file, info.Mode())
	}
	if _, secret := ui.Send(ui.Request(http.MethodPost, "/session", token)); secret != ui.Secret {
		t.Errorf("the file's token got %q", secret)
	}
	if _, err := os.Stat(file); !os.IsNotExist(err) {
		t.Errorf("the file outlives its token: %v", err)
	}
}

func TestTheConsoleRefusesToStart(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	f.MCO("ui", "--no-open", "--address", "other.test").Expect(1, "not a loopback address", "ssh -L")
	f.MCO("ui", "--no-open", "--address", "").Expect(1, "not a loopback address")
	f.MCO("ui", "--no-open", "--playbooks", filepath.Join(f.Dir, "absent")).Expect(1, "--playbooks", "absent")
}

func TestMCOLinksNoBrowserDriver(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "./cmd/...")
	list.Dir = fleettest.Root(t)
	linked, err := list.Output()
	fleettest.Check(t, err)
	if !strings.Contains(string(linked), "internal/mco/console") || strings.Contains(string(linked), "chromedp") {
		t.Errorf("the programs link:\n%s", linked)
	}
}
