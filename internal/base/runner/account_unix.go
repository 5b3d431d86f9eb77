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
		entry := getent("passwd", name)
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
	entry := getent("group", name)
	if len(entry) < 3 {
		return 0, fmt.Errorf("there is no group %q on this node", name)
	}
	return strconv.Atoi(entry[2])
}

func getent(database, key string) []string {
	if key == "" || strings.HasPrefix(key, "-") {
		return nil
	}
	out, err := queryDirectory("getent", database, key)
	if err != nil {
		return nil
	}
	return strings.Split(out, ":")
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
