//go:build unix

package runner

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func systemPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

// isEssentialVariable reports whether programs inherit this environment variable.
func isEssentialVariable(name string) bool {
	switch name {
	case "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR":
		return true
	}
	return strings.HasPrefix(name, "LC_")
}

// configure sets the command's session and user, and returns the variables that
// describe the account.
func configure(cmd *exec.Cmd, c Command) ([]string, error) {
	// A new session is a new process group with no terminal to prompt on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if c.User == "" {
		if os.Getenv("HOME") != "" {
			return nil, nil
		}
		// A system service starts without HOME and USER, so they are looked up. They stay unset
		// if the account has no entry in /etc/passwd.
		self, err := user.LookupId(strconv.Itoa(os.Geteuid()))
		if err != nil {
			return nil, nil
		}
		return Account{Name: self.Username, Home: self.HomeDir}.variables(), nil
	}
	account, err := LookupUser(c.User)
	if err != nil {
		return nil, err
	}
	if account.UID != os.Geteuid() {
		if os.Geteuid() != 0 {
			return nil, fmt.Errorf("cannot run as %s: only a daemon that runs as root can change user", account.Name)
		}
		groups, err := account.groups()
		if err != nil {
			return nil, err
		}
		cmd.SysProcAttr.Credential = &syscall.Credential{
			Uid: uint32(account.UID), Gid: uint32(account.GID), Groups: groups,
		}
	}
	return account.variables(), nil
}

func exitStatus(state *os.ProcessState) (code int, signal string) {
	if state == nil {
		return -1, ""
	}
	status, ok := state.Sys().(syscall.WaitStatus)
	if !ok || !status.Signaled() {
		return state.ExitCode(), ""
	}
	number := int(status.Signal())
	if name := unix.SignalName(status.Signal()); name != "" {
		return 128 + number, strings.TrimPrefix(name, "SIG")
	}
	return 128 + number, strconv.Itoa(number)
}
