package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

const kindShared protocol.Kind = "shared"

// An account is a login by password.
type account struct {
	kind   protocol.Kind
	name   string
	secret string // The password, or its bcrypt hash.
}

// accounts holds the logins from the logins file and the one from the
// configuration.
type accounts struct {
	inline *account
	file   *textfile.Watched[map[protocol.Peer]*account]
}

func newAccounts(cfg *config.Config) (*accounts, error) {
	as := &accounts{}
	if user, password := config.BrokerUser.Get(cfg), config.BrokerPassword.Get(cfg); user != "" || password != "" {
		as.inline = &account{kindShared, user, password}
		if err := as.inline.validate(); err != nil {
			return nil, fmt.Errorf("%s: broker.user and broker.password: %w", cfg.File(), err)
		}
	}
	if path := config.BrokerLogins.Get(cfg); path != "" {
		as.file = textfile.Watch(func() (map[protocol.Peer]*account, error) { return readAccounts(path) }, path)
		if _, err := as.file.Get(); err != nil {
			return nil, err
		}
	}
	return as, nil
}

// readAccounts parses the logins file. Its errors never quote a line, because any
// part of it may be a password.
func readAccounts(path string) (map[protocol.Peer]*account, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	all := map[protocol.Peer]*account{}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		if len(fields) != 3 {
			return nil, fmt.Errorf("%s:%d: expected three words: node, caller or shared, a name, and a password",
				path, number)
		}
		a := &account{protocol.Kind(strings.ToLower(fields[0])), fields[1], fields[2]}
		if err := a.validate(); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		key := protocol.Peer{Kind: a.kind, Name: a.name}
		if all[key] != nil {
			return nil, fmt.Errorf("%s:%d: an earlier line has the same kind and name", path, number)
		}
		all[key] = a
	}
	return all, nil
}

func (a *account) validate() error {
	switch {
	case a.kind != protocol.KindNode && a.kind != protocol.KindCaller && a.kind != kindShared:
		return errors.New("the first word must be node, caller or shared")
	case !protocol.ValidName(a.name):
		return errors.New("the name must be letters, digits and _ . -")
	case slices.Contains([]string{"", "marionette", "changemeplease"}, a.secret):
		return errors.New("the password is empty or well known")
	case a.hashed():
		if _, err := bcrypt.Cost([]byte(a.secret)); err != nil {
			return errors.New("the password starts like a bcrypt hash, but is not one")
		}
	}
	return nil
}

func (a *account) hashed() bool {
	return len(a.secret) > 4 && strings.HasPrefix(a.secret, "$2") && a.secret[3] == '$'
}

func (a *account) check(password string) error {
	if a.hashed() {
		if bcrypt.CompareHashAndPassword([]byte(a.secret), []byte(password)) == nil {
			return nil
		}
	} else {
		want, got := sha256.Sum256([]byte(a.secret)), sha256.Sum256([]byte(password))
		if subtle.ConstantTimeCompare(want[:], got[:]) == 1 {
			return nil
		}
	}
	return errors.New("wrong password")
}

func (as *accounts) configured() bool { return as.inline != nil || as.file != nil }

func (as *accounts) listed() (map[protocol.Peer]*account, error) {
	if as.file == nil {
		return nil, nil
	}
	return as.file.Get()
}

// find returns the login for a user. Its error leaves out an unknown user name,
// which may be a password in the wrong field.
func (as *accounts) find(kind protocol.Kind, user string) (*account, error) {
	if as.inline != nil && as.inline.name == user {
		return as.inline, nil
	}
	listed, err := as.listed()
	if err != nil {
		return nil, err
	}
	for _, kind := range []protocol.Kind{kind, kindShared} {
		if a := listed[protocol.Peer{Kind: kind, Name: user}]; a != nil {
			return a, nil
		}
	}
	return nil, fmt.Errorf("its user is not a login for a %s", kind)
}

func (as *accounts) removed(a *account) bool {
	listed, err := as.listed()
	now := listed[protocol.Peer{Kind: a.kind, Name: a.name}]
	return a != as.inline && err == nil && (now == nil || *now != *a)
}

func (as *accounts) sharedNames() (names []string) {
	if as.inline != nil {
		names = append(names, as.inline.name)
	}
	listed, _ := as.listed() // newAccounts has reported any error.
	for _, a := range listed {
		if a.kind == kindShared {
			names = append(names, a.name)
		}
	}
	slices.Sort(names)
	return names
}
