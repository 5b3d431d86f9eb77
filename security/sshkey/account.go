package sshkey

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/trustedfile"
)

const (
	passwdFile = "/etc/passwd"
	shadowFile = "/etc/shadow"
	// getentTimeout bounds the wait for a directory server.
	getentTimeout = 5 * time.Second
)

// These are the positions of fields in passwd(5) and shadow(5).
const (
	passwordField = 1
	uidField      = 2
	homeField     = 5
	expiryField   = 7
)

// checkAccount refuses a caller whose local account is locked or has expired. A caller
// need not have an account.
func checkAccount(name string, usesPAM bool) error {
	fields, err := findRecord(shadowFile, name)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		err = nil // Only root can read that file. An unprivileged sshd does without it too.
	}
	if err == nil && fields == nil {
		fields, err = findRecord(passwdFile, name)
	}
	if err != nil {
		return fmt.Errorf("cannot tell whether the account %s is locked: %w", name, err)
	}
	if len(fields) > passwordField && isLocked(fields[passwordField], usesPAM) {
		return fmt.Errorf("the account %s is locked", name)
	}
	if len(fields) > expiryField && hasExpired(fields[expiryField], time.Now()) {
		return fmt.Errorf("the account %s has expired", name)
	}
	return nil
}

// isLocked reports whether a password field marks a locked account. With PAM, sshd admits
// the key of an account that was made without a password, whose field is "!", "!!" or "!*".
// A "!" in front of a password is someone's decision to lock the account, so it always counts.
func isLocked(password string, usesPAM bool) bool {
	return strings.HasPrefix(password, "!") && (!usesPAM || strings.Trim(password, "!*") != "")
}

// hasExpired reads the day on which an account expires, counted from 1970.
func hasExpired(field string, now time.Time) bool {
	if field == "" || field == "-1" {
		return false
	}
	day, err := strconv.ParseInt(field, 10, 64)
	return err != nil || now.Unix()/(24*60*60) >= day
}

// findRecord returns the fields of name's line in a file such as /etc/passwd. It returns
// nil if there is no such line or file.
func findRecord(path, name string) ([]string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return recordOf(text, name), err
}

func recordOf(text []byte, name string) []string {
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, name+":") {
			return strings.Split(strings.TrimSpace(line), ":")
		}
	}
	return nil
}

// checkUsersFile applies sshd's StrictModes to a file of name's keys, which name may own.
func checkUsersFile(file *trustedfile.File, name string) error {
	fields, err := findRecord(passwdFile, name)
	if err != nil {
		return err
	}
	err = file.CheckStrict(userOf(fields))
	if err == nil || fields != nil {
		return err
	}
	// A static program cannot load NSS modules, so getent looks for the account in LDAP or SSSD.
	ctx, cancel := context.WithTimeout(context.Background(), getentTimeout)
	defer cancel()
	// If getent fails, the account is unknown and the file stays refused.
	text, _ := runner.Output(ctx, runner.Command{Path: "getent", Args: []string{"passwd", "--", name}})
	return file.CheckStrict(userOf(recordOf(text, name)))
}

// userOf returns the user of a line of passwd, or nil.
func userOf(fields []string) *trustedfile.User {
	if len(fields) <= homeField {
		return nil
	}
	uid, err := strconv.Atoi(fields[uidField])
	if err != nil {
		return nil
	}
	return &trustedfile.User{UID: uid, Home: fields[homeField]}
}
