//go:build unix

package runner

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"
)

// An Account is a user of this host.
type Account struct {
	Name, Home string
	UID, GID   int
}

// LookupUser finds an account by name or number. A static binary can read only
// /etc/passwd, so getent is asked about directory users (LDAP, SSSD).
func LookupUser(name string) (Account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		u, err = user.LookupId(name)
	}
	if err != nil {
		entry, err := getent("passwd", name)
		if err != nil {
			return Account{}, fmt.Errorf("looking up the user %q: %w", name, err)
		}
		if len(entry) < 6 {
			return Account{}, fmt.Errorf("there is no user %q on this node", name)
		}
		u = &user.User{Username: entry[0], Uid: entry[2], Gid: entry[3], HomeDir: entry[5]}
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return Account{Name: u.Username, Home: u.HomeDir, UID: uid, GID: gid}, errors.Join(uidErr, gidErr)
}

// LookupGroup returns the id of a named group, from /etc/group or getent.
func LookupGroup(name string) (int, error) {
	if g, err := user.LookupGroup(name); err == nil {
		return strconv.Atoi(g.Gid)
	}
	entry, err := getent("group", name)
	if err != nil {
		return 0, fmt.Errorf("looking up the group %q: %w", name, err)
	}
	if len(entry) < 3 {
		return 0, fmt.Errorf("there is no group %q on this node", name)
	}
	return strconv.Atoi(entry[2])
}

// getent returns the fields of an entry, or none if there is no such entry. It returns an
// error if the directory did not answer in time, which says nothing about the entry.
func getent(database, key string) ([]string, error) {
	if key == "" || strings.HasPrefix(key, "-") {
		return nil, nil
	}
	out, err := queryDirectory("getent", database, key)
	switch {
	case errors.Is(err, ErrTimeout):
		return nil, err
	case err != nil:
		return nil, nil
	}
	return strings.Split(out, ":"), nil
}

func queryDirectory(program string, args ...string) (string, error) {
	// A directory server may be slow, so the program has a time limit.
	out, err := Output(context.Background(), Command{Path: program, Args: args, Timeout: 10 * time.Second})
	return strings.TrimSpace(string(out)), err
}

// groups returns all the groups of the account, those of a directory included.
func (a Account) groups() ([]uint32, error) {
	out, err := queryDirectory("id", "-G", "--", a.Name)
	if err != nil {
		return nil, fmt.Errorf("listing the groups of %s: %w", a.Name, err)
	}
	var ids []uint32
	for field := range strings.FieldsSeq(out) {
		id, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("listing the groups of %s: %w", a.Name, err)
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}

func (a Account) variables() []string {
	return []string{"HOME=" + a.Home, "USER=" + a.Name, "LOGNAME=" + a.Name}
}
