package mco

import (
	"context"

	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/enrol"
	"example.org/muster/internal/trust"
)

// admin returns the client for administrative requests. It is closed when mco ends.
func (a *app) admin(ctx context.Context) (*enrol.Admin, error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}
	admin := enrol.NewAdmin(cfg, trust.Options{Passphrase: a.passphrase, Warn: a.warn})
	a.enrolment = admin
	a.onClose(admin.Close)
	return admin, nil
}
