package mcod

import (
	"runtime"

	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

// loadTrusted loads a configuration for a daemon to run with. It refuses one that an
// ordinary user could have written, before anything acts on it.
func (e *env) loadTrusted(role config.Role) (*config.Config, error) {
	cfg, err := e.load(role, nil)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS == "windows" {
		// A new statedir would inherit the ACL of ProgramData, under which any user can add files.
		if err := trustedfile.RestrictOwn(config.StateDir.Get(cfg)); err != nil {
			return nil, err
		}
	}
	if err := doctor.CheckTrusted(cfg); err != nil {
		return nil, err
	}
	return cfg, nil
}
