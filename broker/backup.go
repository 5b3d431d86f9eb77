package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// A localLogin lets whoever can read a running broker's files read its store.
type localLogin struct {
	Version   int    `json:"version"`
	Address   string `json:"address"`
	Secret    string `json:"secret"`
	Clustered bool   `json:"clustered"`
}

const (
	localVersion = 1
	backupInbox  = "backup"
)

func backupPermissions() *server.Permissions {
	return &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: []string{"$JS.API.STREAM.LIST", "$JS.API.STREAM.MSG.GET.*", "$JS.API.DIRECT.GET.*"}},
		Subscribe: &server.SubjectPermission{Allow: []string{backupInbox + ".>"}},
	}
}

func (b *Broker) localLogin() localLogin {
	login := localLogin{Version: localVersion, Address: b.Address(), Secret: b.door.backupSecret, Clustered: b.cluster != nil}
	if addr, ok := b.engine.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
		login.Address = net.JoinHostPort("127.0.0.1", strconv.Itoa(addr.Port))
	}
	return login
}

func (s *stateDir) publishLocal(login localLogin) error {
	data, _ := json.Marshal(login) //nolint:gosec // The file is for the secret, and only its owner can read it.
	return atomicfile.Write(s.path(localFile), data, 0o600)
}

// Backup writes all of a broker's state to a file, and returns the number of
// entries. A broker alone may be running or not; one of a cluster must be.
func Backup(ctx context.Context, cfg *config.Config, path string, log zerolog.Logger) (entries int, err error) {
	if _, err := os.Stat(brokerDir(cfg)); err != nil {
		return 0, fmt.Errorf("no broker has run with this statedir: %w", err)
	}
	state, err := lockState(cfg)
	if errors.Is(err, errRunning) {
		return backupRunning(ctx, cfg, path)
	} else if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, state.release()) }()
	switch {
	case state.has(clusterDir):
		return 0, errors.New("a cluster's state is read through a running broker: start this one, or back up another")
	case !state.has(singleDir) || len(state.pendingBackups()) > 0:
		return 0, fmt.Errorf("%s has no store yet: start the broker first", state.dir)
	}
	return state.backupStopped(ctx, path, log)
}

func backupRunning(ctx context.Context, cfg *config.Config, path string) (int, error) {
	file := filepath.Join(brokerDir(cfg), localFile)
	data, err := os.ReadFile(file)
	if err != nil {
		return 0, fmt.Errorf("the broker may still be starting: %w", err)
	}
	var login localLogin
	if err := json.Unmarshal(data, &login); err != nil {
		return 0, fmt.Errorf("%s: %w", file, err)
	}
	if login.Version > localVersion {
		return 0, fmt.Errorf("%s: %w", file, store.ErrNewerFormat)
	}
	opts := []nats.Option{nats.UserInfo("backup", login.Secret), nats.CustomInboxPrefix(backupInbox), nats.NoReconnect(), nats.Timeout(handshakeTime)}
	if cert := config.BrokerTLSCert.Get(cfg); cert != "" {
		own, err := pki.LoadCredential(cert, config.BrokerTLSKey.Get(cfg))
		if err != nil {
			return 0, err
		}
		opts = append(opts, nats.Secure(pinned(own.Pair().Certificate.Certificate[0])))
	}
	nc, err := nats.Connect("nats://"+login.Address, opts...)
	if err != nil {
		return 0, fmt.Errorf("connecting to the broker at %s: %w", login.Address, err)
	}
	defer nc.Close()
	var where store.Options
	if login.Clustered {
		where.Majority = func() bool { return true } // Without one, no leader answers.
	}
	return writeBackup(ctx, nc, where, path)
}

// pinned accepts just one certificate, whichever address it is reached by.
func pinned(certificate []byte) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection is stricter.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
				return errors.New("it does not have the certificate in broker.tls.cert")
			}
			return nil
		},
	}
}

// backupStopped reads a lone broker's store through a server that has no port.
func (s *stateDir) backupStopped(ctx context.Context, path string, log zerolog.Logger) (int, error) {
	opts := baseOptions(s.path(singleDir))
	opts.DontListen = true
	e, err := startEngine(ctx, opts, newDoor(nil, log), log)
	if err != nil {
		return 0, err
	}
	defer e.close()
	nc, err := e.connect(innerAccount)
	if err != nil {
		return 0, err
	}
	return writeBackup(ctx, nc, store.Options{}, path)
}

func writeBackup(ctx context.Context, nc *nats.Conn, where store.Options, path string) (entries int, err error) {
	s, err := store.New(nc, where)
	if err != nil {
		return 0, err
	}
	err = replaceFile(path, func(w io.Writer) (err error) {
		entries, err = s.Backup(ctx, w)
		return err
	})
	return entries, err
}

// replaceFile is atomicfile.Write for content that does not fit in memory.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}
