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
	if _, err := a.config(); err != nil {
		return nil, err
	}
	options := client.Options{ConfigFile: a.configFile, Getenv: a.getenv, Passphrase: a.passphrase, Warn: a.warn}
	if a.connectionTimeout > 0 {
		options.Settings = map[string]string{"connection_timeout": a.connectionTimeout.String()}
	}
	c, err := client.Connect(ctx, options)
	if err != nil {
		return nil, err
	}
	a.client = c
	a.onClose(c.Close)
	return c, nil
}

// lock holds the named lock until mco ends. An empty name takes none.
func (a *app) lock(ctx context.Context, name string) error {
	if name == "" {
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
		a.halt()
	}()
	return nil
}
