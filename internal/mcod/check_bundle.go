package mcod

import (
	"fmt"

	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/node/bundlestore"
)

// withStoredBundle checks a node's bundle, and returns the configuration under it, so that the other
// checks read the policies that are in force.
func withStoredBundle(report *doctor.Report, own *config.Config) *config.Config {
	const check, fix = "bundle", "mcod bundle reset returns to the node's own files; then push again"
	if !config.BundleEnabled.Get(own) {
		return own
	}
	store := bundlestore.Of(own)
	state, err := storedBundles(store)
	if err != nil {
		report.Fail(check, err.Error(), "correct what it names, or run this as the daemon's user")
		return own
	}
	if state.Undone != "" {
		report.Warn(check, state.Undone, "mco bundle push gives the node a new one")
	}
	current := state.Current
	if current.Serial == 0 {
		return own
	}
	content, err := store.Content(current.BundleID)
	if err != nil {
		report.Fail(check, err.Error(), fix)
		return own
	}
	dir := store.Dir(current.Serial)
	if !content.IsWrittenIn(dir) {
		report.Warn(check, fmt.Sprintf("the files in %s are not those of %v", dir, current.BundleID),
			"restart the daemon, which restores them; to change them, push a bundle")
	}
	cfg, err := own.WithBundle(dir)
	if err != nil {
		report.Fail(check, err.Error(), fix)
		return own
	}
	report.OK(check, fmt.Sprintf("has %v, which %s signed", current.BundleID, current.Signer))
	return cfg
}
