package secrets

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/dirowner"
	"example.org/muster/internal/config"
)

const identityVersion = 1

// An enrolment gets a host its API key from a host factory, once. Creating a
// host that exists would rotate its key, so the key is kept in a file that all
// profiles and processes with the same server, account and login share.
type enrolment struct {
	path  string
	token string // Not read once the file exists, so it can be removed.
}

// An enrolledIdentity is the content of that file.
type enrolledIdentity struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Account string `json:"account"`
	Login   string `json:"login"`
	APIKey  string `json:"api_key"`
}

// openEnrolment returns nil if the host has not enrolled and has no token to do so.
func openEnrolment(p *profile, c *conjur) *enrolment {
	name := sha256.Sum256([]byte(c.base + "\n" + c.account + "\n" + c.login))
	e := &enrolment{path: filepath.Join(config.StateDir.Get(p.cfg), "secrets", fmt.Sprintf("conjur-%x.json", name[:8]))}
	if _, err := os.Stat(e.path); err == nil {
		return e
	}
	token := p.credential(p.keys.HostFactoryToken(), p.keys.HostFactoryTokenFile())
	if !token.given() {
		return nil
	}
	if !strings.HasPrefix(c.login, "host/") {
		p.problem("%s must begin with host/ to enrol by a host factory", p.keys.Login().Name())
	}
	e.token = token.value
	return e
}

func (e *enrolment) apiKey(ctx context.Context, c *conjur) (string, error) {
	if key, err := e.stored(); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	// Taking the lock also shows, before the host is made, that its key can be kept.
	lock := flock.New(e.path + ".lock")
	err := os.MkdirAll(filepath.Dir(e.path), 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	defer lock.Close()
	if err == nil {
		err = e.giveToDaemon(".", filepath.Base(lock.Path()))
	}
	if err != nil {
		return "", fmt.Errorf("preparing to store the API key of %s: %w", c.login, err)
	}
	if key, err := e.stored(); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key, err := e.createHost(ctx, c)
	if err != nil {
		return "", err
	}
	text, _ := json.Marshal(enrolledIdentity{
		identityVersion, c.base, c.account, c.login, key,
	}) // Strings always encode.
	err = atomicfile.WritePrivate(e.path, append(text, '\n'))
	if err == nil {
		err = e.giveToDaemon(filepath.Base(e.path))
	}
	if err != nil {
		return "", fmt.Errorf("storing the API key of %s: %w", c.login, err)
	}
	return key, nil
}

// giveToDaemon gives files beside the key to the owner of statedir, so that the daemon
// can read a key that root enrolled, as by running a check.
func (e *enrolment) giveToDaemon(names ...string) error {
	stateDir, folder := filepath.Split(filepath.Dir(e.path))
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(folder, name)
	}
	return dirowner.Of(stateDir).Give(stateDir, paths...)
}

func (e *enrolment) stored() (string, error) {
	text, err := os.ReadFile(e.path)
	if err != nil {
		return "", err
	}
	var identity enrolledIdentity
	err = json.Unmarshal(text, &identity)
	switch {
	case identity.Version > identityVersion:
		return "", fmt.Errorf("%s has format %d, from a newer release; this one reads format %d", e.path,
			identity.Version, identityVersion)
	case err != nil || identity.APIKey == "":
		return "", fmt.Errorf("%s is damaged; remove it to enrol again", e.path)
	}
	return identity.APIKey, nil
}

func (e *enrolment) createHost(ctx context.Context, c *conjur) (string, error) {
	request := call{
		name: "enrol", method: http.MethodPost, path: "/host_factories/hosts",
		header: authorization(e.token), credentials: []string{e.token},
		body: []byte(url.Values{"id": {strings.TrimPrefix(c.login, "host/")}}.Encode()),
		hints: map[int]string{
			http.StatusUnauthorized: "the host factory token is unknown, has expired, or is not for this address",
			http.StatusForbidden:    "the host exists and has another owner",
		},
	}
	request.header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := c.do(ctx, request)
	if err != nil {
		return "", err
	}
	var host struct {
		APIKey string `json:"api_key"`
	}
	if json.Unmarshal(body, &host) != nil || host.APIKey == "" {
		return "", c.failed(request, errors.New("the reply has no API key"))
	}
	return host.APIKey, nil
}
