package enrol

import (
	"fmt"
	"net"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// BrokerAddress validates HOST or HOST:PORT, and returns it as host:port. The default port is 4222.
func BrokerAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), "4222"
	}
	validPort := port != "" && len(port) <= 5 && strings.Trim(port, "0123456789") == ""
	validHost := net.ParseIP(host) != nil || pki.CheckName(host) == nil
	if !validPort || !validHost {
		return "", fmt.Errorf("%.80q is not a broker's address: use HOST or HOST:PORT", text)
	}
	return net.JoinHostPort(host, port), nil
}

func brokerAddresses(texts []string) (addresses []string, err error) {
	addresses = make([]string, len(texts))
	for i, text := range texts {
		addresses[i], err = BrokerAddress(text)
		if err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

// brokersOf returns the addresses of a configuration's pool.
func brokersOf(cfg *config.Config) (addresses []string) {
	for _, member := range config.NATSPool.Members(cfg) {
		addresses = append(addresses, member.Address(cfg))
	}
	return addresses
}
