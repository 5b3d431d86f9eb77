package mco

import (
	"context"

	"example.org/muster/client"
)

// connect returns the one connection to the fleet. It is closed when mco ends.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	c, err := client.ConnectWith(ctx, cfg, client.Options{
		Passphrase: a.passphrase, Warn: a.warn, Alert: a.alert, ProposeOnly: a.proposing,
	})
	if err != nil {
		return nil, err
	}
	c.SetReason(a.reason)
	a.client = c
	a.onClose(c.Close)
	return c, nil
}

// lock holds the named lock until mco ends. An empty name takes none, and neither does --propose.
func (a *app) lock(ctx context.Context, name string) error {
	if name == "" || a.proposing {
		return nil
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	held, err := c.Lock(ctx, name)
	if err != nil {
		return err
	}
	a.onClose(held.Release)
	go func() {
		<-held.Lost()
		a.requestStop()
	}()
	return nil
}
