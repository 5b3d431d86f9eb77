// Package enrol sets up a fleet's hosts and operators. [Init] and [Join] write the files of mcod init
// and mcod join. [Admin] manages join tokens and certificates from an administrator's machine.
// Package registrar is the broker's side of enrolment.
package enrol

import (
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// These are the paths of a configuration directory's files, relative to that directory.
const (
	nodeCAFile      = "ca/node-ca.pem"
	callerCAFile    = "ca/caller-ca.pem"
	nodeCAKeyFile   = "broker/node-ca.key"
	brokerCertFile  = "broker/broker.pem"
	brokerKeyFile   = "broker/broker.key"
	callerCAKeyFile = "admin/caller-ca.key"
	operatorKeyFile = "admin/operator.key"
	nodeCertFile    = "node/node.pem"
	nodeKeyFile     = "node/node.key"
	defaultPolicy   = "default.policy"
)

// A configDir is a configuration directory.
type configDir string

func (f configDir) path(name string) string {
	return filepath.Join(string(f), filepath.FromSlash(name))
}

// make creates the directory. On Windows it also restricts the ACL, because any user can otherwise
// add files, and therefore settings, under ProgramData. It refuses a directory that another user
// made first.
func (f configDir) make() error {
	if runtime.GOOS == "windows" {
		top := string(f)
		if f.isSystem() {
			top = filepath.Dir(top)
		}
		if err := trustedfile.RestrictOwn(top); err != nil {
			return err
		}
	}
	return os.MkdirAll(string(f), 0o755)
}

// has reports whether a file exists. A file that cannot be examined counts as existing, so that it
// is not overwritten.
func (f configDir) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f configDir) startsWith(name, header string) bool {
	text, err := textfile.Read(f.path(name))
	return err == nil && strings.HasPrefix(string(text), header)
}

// write stores a file that everyone may read.
func (f configDir) write(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(f.path(name)), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(f.path(name), data, 0o644)
}

// writeNew is write, except that it keeps an existing file.
func (f configDir) writeNew(name string, data []byte) error {
	if f.has(name) {
		return nil
	}
	return f.write(name, data)
}

// key returns the private key in a file. If the file does not exist, it generates a key and stores
// it there.
func (f configDir) key(name string) (crypto.Signer, error) {
	if f.has(name) {
		return pki.ReadKey(f.path(name))
	}
	key := pki.NewKey()
	return key, pki.WriteKey(f.path(name), key)
}

func (f configDir) isSystem() bool { return string(f) == config.SystemDirs()[0] }

// stateDir returns the statedir setting for a daemon that is configured in f. If f is not the
// system's configuration directory, the state is kept inside f.
func (f configDir) stateDir(suffix string) string {
	if f.isSystem() {
		return config.DefaultStateDir() + suffix
	}
	return "state" + suffix
}
