package config

import (
	"errors"
	"net"
	"strconv"
)

// The keys that programs read. Their declarations below describe them.
const (
	MonitorListen     Text     = "monitor.listen"
	DoctorFactsMaxAge Duration = "doctor.facts_max_age"
)

func monitoringKeys() []declaration {
	return []declaration{
		{
			Key: MonitorListen, Roles: Node | Broker, Check: checkListenAddress,
			Doc: "Serve `/metrics` and `/healthz` over plain HTTP on this `HOST:PORT`, with no login. " +
				"Without it, nothing listens.",
		},
		{Key: DoctorFactsMaxAge, Roles: Node, Default: "7d",
			Doc: "`mcod doctor` warns of a facts file older than this; 0 never does."},
	}
}

func checkListenAddress(s string) error {
	host, port, err := net.SplitHostPort(s)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" {
		return errors.New("must be an address and a port, such as 127.0.0.1:9422; 0.0.0.0 is every address")
	}
	return nil
}
