// Package secrets fetches the values that sdb://PROFILE/KEY references name,
// with the identity of the host that it runs on.
//
// It applies no policy; the node does that first. No value is cached, and no
// error holds a value or a credential.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
)

// MaxSize is the limit on one secret.
const MaxSize = 1 << 20

var errTooLarge = errors.New("the value is larger than the limit of 1 MiB")

// A store is a profile opened for one look-up. Because it is opened each time, a
// changed certificate, credential or file takes effect at once, and an idle node holds
// no connection.
type store interface {
	get(ctx context.Context, key string) ([]byte, error)
	// check tests the settings and the login without reading a secret, and describes what
	// worked.
	check(ctx context.Context) (string, error)
}

// A Resolver fetches secrets by a configuration's profiles. It is safe for
// concurrent use.
type Resolver struct {
	cfg    *config.Config
	getenv func(string) string

	mu       sync.Mutex
	sessions map[string]*session // By profile.
}

// New returns a resolver. It reads nothing until it is used.
func New(cfg *config.Config) *Resolver { return &Resolver{cfg: cfg, getenv: os.Getenv} }

// Profiles returns the names of the configured profiles, sorted.
func (r *Resolver) Profiles() []string { return r.cfg.Profiles() }

// Driver returns the name of a profile's driver, or "".
func (r *Resolver) Driver(profile string) string {
	return config.ProfileNamed(profile).Driver().Get(r.cfg)
}

// Resolve fetches a secret, which is never empty. An error begins with the
// reference.
func (r *Resolver) Resolve(ctx context.Context, ref Ref) ([]byte, error) {
	return r.resolve(ctx, ref, nil)
}

// resolve implements Resolve. waiting lists the profiles whose own settings led to this
// reference, so that a cycle can be detected.
func (r *Resolver) resolve(ctx context.Context, ref Ref, waiting []string) ([]byte, error) {
	if err := checkKey(ref.Key); err != nil {
		return nil, fmt.Errorf("the key in a secret reference %w", err)
	}
	var value []byte
	s, err := r.open(ctx, ref.Profile, waiting)
	if err == nil {
		value, err = s.get(ctx, ref.Key)
	}
	switch {
	case err != nil:
	case len(value) == 0:
		err = errors.New("the value is empty")
	case len(value) > MaxSize:
		err = errTooLarge
	default:
		return value, nil
	}
	return nil, fmt.Errorf("%s: %w", ref, err)
}

// Check tests a profile's settings and login without fetching a secret from
// it, and says what worked. An error that lists settings is a [*SettingsError].
func (r *Resolver) Check(ctx context.Context, profile string) (string, error) {
	s, err := r.open(ctx, profile, nil)
	if err != nil {
		return "", err
	}
	return s.check(ctx)
}

func (r *Resolver) open(ctx context.Context, name string, waiting []string) (store, error) {
	if known := r.Profiles(); !slices.Contains(known, name) {
		return nil, fmt.Errorf("unknown profile %q: %s%s.driver is not set%s", name, config.ProfilePrefix, name,
			suggest.Hint(name, known))
	}
	chain := append(slices.Clone(waiting), name)
	if slices.Contains(waiting, name) {
		return nil, fmt.Errorf("a profile's settings depend on itself: %s", strings.Join(chain, " > "))
	}
	p := &profile{name: name, keys: config.ProfileNamed(name), cfg: r.cfg, getenv: r.getenv, session: r.session(name)}
	p.resolve = func(ref Ref) ([]byte, error) { return r.resolve(ctx, ref, chain) }
	if strings.ContainsFunc(name, notInName) {
		p.problem("its name may have only letters, digits, _ and -")
	}
	var s store
	switch r.Driver(name) {
	case "conjur":
		s = openConjur(p)
	case "vault":
		s = openVault(p)
	case "file":
		s = openFiles(p)
	case "env":
		s = openEnvironment(p)
	case "yaml":
		s = openYAML(p)
	default:
		p.missing("driver (conjur, vault, file, env or yaml)", p.keys.Driver().Name())
	}
	if len(p.problems) > 0 {
		return nil, &SettingsError{Profile: name, Problems: p.problems}
	}
	return s, nil
}

func (r *Resolver) session(profile string) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions == nil {
		r.sessions = map[string]*session{}
	}
	if r.sessions[profile] == nil {
		r.sessions[profile] = newSession()
	}
	return r.sessions[profile]
}

// ResolveConfig replaces the references among cfg's values by their secrets, and
// reports all failures together. No policy applies: whoever can write the
// configuration can write the policy too.
func ResolveConfig(ctx context.Context, cfg *config.Config) error {
	return New(cfg).ResolveConfig(ctx)
}

// ResolveConfig is like the function [ResolveConfig], but the resolver keeps its logins
// for later look-ups. Nothing else may use the configuration during the call.
func (r *Resolver) ResolveConfig(ctx context.Context) error {
	return r.cfg.Resolve(func(key, reference string) (string, error) {
		ref, err := ParseRef(reference)
		if err != nil {
			return "", err
		}
		// A profile's settings are fetched as it is used, and references in
		// data only for an action.
		if strings.HasPrefix(key, config.ProfilePrefix) || strings.HasPrefix(key, config.DataPrefix) {
			return reference, nil
		}
		value, err := r.Resolve(ctx, ref)
		return string(value), err
	})
}
