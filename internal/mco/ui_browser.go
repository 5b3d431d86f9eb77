package mco

import (
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// openBrowser opens a one-time address in the user's browser. Other users can read a command line,
// so the browser is given a private file that redirects to the address.
func (a *app) openBrowser(newAddress func(used func()) string) error {
	command, err := browserCommand(a.getenv)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mco-ui-")
	if err != nil {
		return err
	}
	remove := func() { os.RemoveAll(dir) }
	a.onClose(remove)
	file := filepath.Join(dir, "console.html")
	page := fmt.Sprintf(`<!doctype html><title>Muster</title><meta http-equiv="refresh" content="0;url=%s">`,
		html.EscapeString(newAddress(remove)))
	if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(command[0], append(command[1:], file)...) //nolint:gosec,noctx // The user's browser outlives mco.
	detachBrowser(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		if err := cmd.Wait(); err != nil {
			a.warn(fmt.Sprintf("no browser was opened: %s: %v", command[0], err))
		}
	}()
	return nil
}

func browserCommand(getenv func(string) string) ([]string, error) {
	switch {
	case getenv("BROWSER") != "":
		return []string{getenv("BROWSER")}, nil
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}, nil
	case runtime.GOOS == "darwin":
		return []string{"open"}, nil
	case getenv("DISPLAY") == "" && getenv("WAYLAND_DISPLAY") == "":
		return nil, errors.New("there is no display; from another machine, forward the port with ssh -L")
	}
	return []string{"xdg-open"}, nil
}
