package trust

import (
	"encoding/json"
	"sync"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// An Updater keeps a node's revocation lists and certificate current. It only
// writes their files; the provider and the TLS settings reread them.
type Updater struct {
	cfg  *config.Config
	log  zerolog.Logger
	link *bus.Link

	syncing sync.Mutex
}

// NewUpdater must be called before the link starts. It returns nil if the provider is
// not x509. A nil Updater does nothing.
func NewUpdater(cfg *config.Config, log zerolog.Logger, link *bus.Link) *Updater {
	if config.SecurityProvider.Get(cfg) != "x509" {
		return nil
	}
	u := &Updater{cfg: cfg, log: log, link: link}
	link.Subscribe(protocol.Notices, 64<<10, func(_ string, data []byte) {
		var notice protocol.Notice
		if conn, err := link.Current(); err == nil && json.Unmarshal(data, &notice) == nil &&
			notice.Revocations != (protocol.Digest{}) {
			u.SyncRevocations(conn)
		}
	})
	if config.X509Renew.Get(cfg) {
		link.OnConnect(u.keepRenewed)
	}
	return u
}
