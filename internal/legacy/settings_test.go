package legacy

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/conformance"
)

// The files name hosts and keys that do not exist, so they are only read.
func TestTheModulesFilesAreRead(t *testing.T) {
	for provider, want := range map[string]string{"psk": "well-known key", "ssl": "private", "sshkey": "mco migrate"} {
		for role, name := range map[config.Role]string{config.Node: "server.cfg", config.Client: "client.cfg"} {
			cfg, err := config.Load(config.Options{Role: role, File: filepath.Join(
				conformance.Dir(t), "configs", provider, name,
			), Getenv: func(string) string { return "" }})
			if err != nil {
				t.Fatal(err)
			}
			if w := cfg.Warnings(); role == config.Client && len(w) > 0 || role == config.Node &&
				(len(w) != 1 || !strings.Contains(w[0], "daemonize has no effect")) {
				t.Errorf("%s %s: warnings %q", provider, name, w)
			}
			said := ""
			if err := Check(cfg, func(w string) { said = w }); (err == nil) != (provider == "psk") {
				t.Errorf("%s %s: %v", provider, name, err)
			} else if err != nil {
				said = err.Error()
			}
			if !strings.Contains(said, want) {
				t.Errorf("%s %s: got %q, want %q", provider, name, said, want)
			}
		}
	}
}

func TestEveryKeyOfMCollectiveIsKnown(t *testing.T) {
	keys := strings.Fields(`registration registration_collective registerinterval registration_splay collectives main_collective logfile
		keeplogs max_log_size loglevel logfacility libdir identity direct_addressing direct_addressing_threshold color daemonize
		securityprovider factsource connector classesfile discovery_timeout publish_timeout connection_timeout rpcaudit rpcauditprovider
		rpcauthorization rpcauthprovider rpclimitmethod logger_type fact_cache_time ssl_cipher threaded ttl default_discovery_options
		default_discovery_method soft_shutdown soft_shutdown_timeout activate_agents default_batch_size default_batch_sleep_time
		topicprefix plugin.ssl_serializer plugin.ssl.enforce_ttl plugin.aes.send_pubkey plugin.redis.db plugin.nats.pass
		plugin.choria.use_srv plugin.activemq.priority plugin.rabbitmq.use_reply_exchange`)
	for _, key := range strings.Fields(`pool.size pool.1.host pool.1.port pool.1.user pool.1.password pool.1.ssl pool.1.ssl.ca pool.1.ssl.cert
		pool.1.ssl.key pool.1.ssl.ciphers pool.1.ssl.fallback base64 randomize backup agents_multiplex prompt_user prompt_password
		stomp_1_0_fallback initial_reconnect_delay max_reconnect_delay back_off_multiplier use_exponential_back_off max_reconnect_attempts
		timeout connect_timeout heartbeat_interval max_hbread_fails max_hbrlck_fails vhost`) {
		keys = append(keys, "plugin.activemq."+key, "plugin.rabbitmq."+key)
	}
	for _, key := range keys {
		// A value that is refused shows as well as any that the key is declared.
		cfg, err := config.Of(config.Node, t.TempDir(), map[string]string{key: "1"})
		if err != nil {
			continue
		}
		if len(cfg.Warnings()) > 1 {
			t.Errorf("%s: %q", key, cfg.Warnings())
		}
		for _, s := range cfg.Settings() {
			if s.Key == key && s.Secret && !strings.Contains(key, "pass") && len(cfg.Warnings()) == 0 {
				t.Errorf("%s is not declared", key)
			}
		}
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		"needs plugin.activemq.pool.1.ssl.ca":    {"connector": "activemq", "plugin.activemq.pool.1.ssl": "1", "plugin.activemq.pool.1.ssl.fallback": "1"},
		"set legacy.securityprovider":            {"legacy.connector": "activemq", "securityprovider": "x509"},
		"plugin.rabbitmq.pool.1.host is not set": {"connector": "rabbitmq"},
	} {
		settings["plugin.psk"], settings["plugin.activemq.pool.1.host"] = "long enough to be a key", "127.0.0.1"
		cfg, err := config.Of(config.Node, t.TempDir(), settings)
		if err == nil {
			err = Check(cfg, func(w string) { t.Error(w) })
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
