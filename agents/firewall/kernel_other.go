//go:build !linux

package firewall

import (
	"errors"
	"time"
)

func usable() error { return errors.New("it needs Linux's nftables") }

func install(string, []rule, string) error           { return usable() }
func installed(string, []rule) (bool, error)         { return false, usable() }
func beginTrial(string, []rule, time.Duration) error { return usable() }
func endTrial(string) error                          { return usable() }
