//go:build !linux

package firewall

import (
	"errors"
	"time"
)

func checkPrivilege() error { return errors.New("it needs Linux's nftables") }

func install(string, []rule, string) error           { return checkPrivilege() }
func installed(string, []rule) (bool, error)         { return false, checkPrivilege() }
func beginTrial(string, []rule, time.Duration) error { return checkPrivilege() }
func endTrial(string) error                          { return checkPrivilege() }
