package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.org/muster/internal/base/runner"
)

func available() error {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		return errors.New("/proc is not mounted")
	}
	return nil
}

// table returns the processes of one account, or of all.
func table(ctx context.Context, user string) ([]entry, error) {
	var only runner.Account
	if user != "" {
		var err error
		only, err = runner.LookupUser(user)
		if err != nil {
			return nil, err
		}
	}
	dirs, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []entry
	names := map[string]string{}
	for _, dir := range dirs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		pid, err := strconv.Atoi(dir.Name())
		if err != nil {
			continue
		}
		e, uid, err := read(pid)
		if err != nil || user != "" && uid != strconv.Itoa(only.UID) {
			continue // An error means that it has exited since the listing.
		}
		if _, known := names[uid]; !known {
			names[uid] = uid
			if account, err := runner.LookupUser(uid); err == nil {
				names[uid] = account.Name
			}
		}
		e.Username = names[uid]
		all = append(all, e)
	}
	return all, nil
}

// read returns a process and its effective user id, from the files that proc(5)
// describes.
func read(pid int) (e entry, uid string, err error) {
	dir := "/proc/" + strconv.Itoa(pid)
	stat, statErr := os.ReadFile(dir + "/stat")
	status, statusErr := os.ReadFile(dir + "/status")
	cmdline, cmdlineErr := os.ReadFile(dir + "/cmdline")
	if err := errors.Join(statErr, statusErr, cmdlineErr); err != nil {
		return e, "", err
	}
	// The name is the process's own choice, and may hold spaces and brackets.
	open, closing := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[closing+1:]))
	_, ids, _ := strings.Cut(string(status), "\nUid:")
	if open < 0 || closing < open || len(fields) < 22 {
		return e, "", fmt.Errorf("%s/stat is cut short", dir)
	}
	var pages uint64
	var realUID string
	_, err = fmt.Sscan(strings.Join([]string{fields[0], fields[1], fields[4], fields[20], fields[21], ids}, " "),
		&e.State, &e.PPID, &e.TTYNr, &e.VSize, &pages, &realUID, &uid)
	var args []string
	if line := strings.TrimRight(string(cmdline), "\x00"); line != "" {
		args = strings.Split(line, "\x00")
	}
	e.PID, e.RSS, e.TTY = pid, pages*uint64(os.Getpagesize()), terminal(e.TTYNr)
	e.Cmdline = commandLine(string(stat[open+1:closing]), args)
	return e, uid, err
}

// terminal names a device by the kernel's fixed numbers.
func terminal(device int) string {
	switch major, minor := unix.Major(uint64(uint32(device))), unix.Minor(uint64(uint32(device))); {
	case device == 0:
		return ""
	case major >= 136 && major <= 143:
		return fmt.Sprintf("pts/%d", (major-136)*256+minor)
	case major == 4 && minor < 64:
		return fmt.Sprintf("tty%d", minor)
	case major == 4:
		return fmt.Sprintf("ttyS%d", minor-64)
	default:
		return fmt.Sprintf("%d:%d", major, minor)
	}
}
