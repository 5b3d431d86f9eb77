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
	a.hold(held)
	return nil
}

// hold keeps a lock until mco ends, and stops the command if it is lost.
func (a *app) hold(lock *client.Lock) {
	a.onClose(lock.Release)
	go func() {
		<-lock.Lost()
		a.requestStop()
	}()
}

// lockAndPrepare is lock and then [client.Client.Prepare]. A dry run takes no lock.
func (a *app) lockAndPrepare(ctx context.Context, f *callFlags, req client.Request) (plan *client.Plan, err error) {
	if f.lock == "" || a.proposing || req.DryRun {
		return a.client.Prepare(ctx, req)
	}
	f.held, plan, err = a.client.LockAndPrepare(ctx, f.lock, req)
	if err == nil {
		a.hold(f.held)
	}
	return plan, err
}
