package factsource

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"example.org/muster/facts"
	"example.org/muster/internal/base/version"
)

// builtin holds the built-in facts, under Facter's names. It has only values that
// seldom change, because each change makes the node register again. None needs the
// network.
type builtin struct {
	Hostname         string `json:"hostname,omitempty"`
	Domain           string `json:"domain,omitempty"`
	FQDN             string `json:"fqdn,omitempty"`
	IPAddress        string `json:"ipaddress,omitempty"`
	Kernel           string `json:"kernel"`
	KernelRelease    string `json:"kernelrelease,omitempty"`
	KernelVersion    string `json:"kernelversion,omitempty"`
	KernelMajVersion string `json:"kernelmajversion,omitempty"`
	Architecture     string `json:"architecture,omitempty"`
	HardwareModel    string `json:"hardwaremodel,omitempty"`
	OSName           string `json:"operatingsystem,omitempty"`
	OSFamily         string `json:"osfamily,omitempty"`
	OSRelease        string `json:"operatingsystemrelease,omitempty"`
	OSMajRelease     string `json:"operatingsystemmajrelease,omitempty"`
	ProcessorCount   int    `json:"processorcount"`
	MemoryMB         uint64 `json:"memorysize_mb,omitempty"`
	MusterVersion    string `json:"muster_version"`

	OS struct {
		Name         string `json:"name,omitempty"`
		Family       string `json:"family,omitempty"`
		Architecture string `json:"architecture,omitempty"`
		Hardware     string `json:"hardware,omitempty"`
		Release      struct {
			Full  string `json:"full,omitempty"`
			Major string `json:"major,omitempty"`
		} `json:"release"`
	} `json:"os"`
	Networking struct {
		Hostname string `json:"hostname,omitempty"`
		Domain   string `json:"domain,omitempty"`
		FQDN     string `json:"fqdn,omitempty"`
		IP       string `json:"ip,omitempty"`
		Primary  string `json:"primary,omitempty"`
	} `json:"networking"`
	Processors struct {
		Count int `json:"count"`
	} `json:"processors"`
}

// hostFacts gathers the built-in facts, and leaves out those that it cannot read.
func hostFacts(ctx context.Context, identity string) facts.Set {
	b := builtin{Kernel: facterName(runtime.GOOS), ProcessorCount: runtime.NumCPU(), MusterVersion: version.Release}
	b.Processors.Count = b.ProcessorCount
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		b.MemoryMB = memory.Total >> 20
	}

	name, _ := os.Hostname()
	b.FQDN = fullName(name, identity)
	b.Hostname, b.Domain, _ = strings.Cut(b.FQDN, ".")
	b.Networking.Primary, b.IPAddress = firstAddress()
	b.Networking.Hostname = b.Hostname
	b.Networking.Domain = b.Domain
	b.Networking.FQDN = b.FQDN
	b.Networking.IP = b.IPAddress

	b.KernelRelease, _ = host.KernelVersionWithContext(ctx)
	b.KernelVersion, b.KernelMajVersion = leadingVersion(b.KernelRelease, 3), leadingVersion(b.KernelRelease, 2)
	b.HardwareModel, _ = host.KernelArch()
	platform, family, release, _ := host.PlatformInformationWithContext(ctx)
	b.describeSystem(runtime.GOOS, platform, family, release)

	var set facts.Set
	if encoded, err := json.Marshal(b); err == nil {
		set, _ = facts.Parse(encoded) // It is a small, shallow object.
	}
	return set
}

func (b *builtin) describeSystem(goos, platform, family, release string) {
	if goos != "linux" {
		platform, family = goos, goos
	}
	b.OSName, b.OSFamily = facterName(cmp.Or(platform, goos)), facterName(cmp.Or(family, platform, goos))
	if b.OSFamily == "Fedora" {
		b.OSFamily = "RedHat"
	}
	b.OSRelease, b.OSMajRelease = cmp.Or(leadingVersion(release, 3), release), leadingVersion(release, 1)
	if b.OSName == "Ubuntu" {
		b.OSMajRelease = leadingVersion(release, 2)
	}
	b.Architecture = b.HardwareModel
	switch {
	case b.HardwareModel == "x86_64" && b.OSFamily == "Debian":
		b.Architecture = "amd64"
	case b.HardwareModel == "x86_64" && goos == "windows":
		b.Architecture = "x64"
	}
	b.OS.Name, b.OS.Family, b.OS.Architecture, b.OS.Hardware = b.OSName, b.OSFamily, b.Architecture, b.HardwareModel
	b.OS.Release.Full, b.OS.Release.Major = b.OSRelease, b.OSMajRelease
}

// facterName spells a system's name as Facter does, which existing filters expect.
func facterName(id string) string {
	switch id {
	case "", "windows":
		return id
	case "redhat", "rhel":
		return "RedHat"
	case "centos":
		return "CentOS"
	case "almalinux":
		return "AlmaLinux"
	case "oracle", "ol":
		return "OracleLinux"
	case "amzn":
		return "Amazon"
	case "sles":
		return "SLES"
	case "opensuse", "opensuse-leap", "opensuse-tumbleweed":
		return "OpenSuSE"
	case "arch":
		return "Archlinux"
	case "freebsd":
		return "FreeBSD"
	}
	return strings.ToUpper(id[:1]) + id[1:]
}

// fullName returns the identity if that is the host's name with a domain, since
// asking DNS could hang.
func fullName(hostname, identity string) string {
	if !strings.Contains(hostname, ".") && strings.HasPrefix(strings.ToLower(identity), strings.ToLower(hostname)+".") {
		return identity
	}
	return hostname
}

// leadingVersion returns up to the first n numbers of a text such as 6.1.0-13-amd64.
func leadingVersion(text string, n int) string {
	if end := strings.IndexFunc(text, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }); end >= 0 {
		text = text[:end]
	}
	parts := strings.Split(strings.Trim(text, "."), ".")
	return strings.Join(parts[:min(n, len(parts))], ".")
}

// firstAddress returns the first running interface with a routable IPv4 address.
// Bridges and tunnels are made after the hardware's interfaces, so they come later.
func firstAddress() (name, address string) {
	interfaces, _ := net.Interfaces()
	slices.SortFunc(interfaces, func(a, b net.Interface) int { return cmp.Compare(a.Index, b.Index) })
	for _, candidate := range interfaces {
		if candidate.Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp {
			continue
		}
		addresses, _ := candidate.Addrs()
		for _, a := range addresses {
			if network, ok := a.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
				return candidate.Name, network.IP.String()
			}
		}
	}
	return "", ""
}
