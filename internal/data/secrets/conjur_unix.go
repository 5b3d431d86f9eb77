//go:build !windows

package secrets

func systemConjurHost(p *profile) conjurHost { return readConjurConf(p, "/etc/conjur.conf", false) }

func systemConjurLogins(p *profile) (entries []storedLogin, place string) {
	return readNetrc(p, "/etc/conjur.identity")
}
