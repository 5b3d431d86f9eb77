package puppetroot

import (
	"fmt"
	"slices"
	"strings"
)

// checkNetwork returns an error unless loopback is the only interface that is up. Some kernels
// put tunnel devices, which are down, in every namespace.
func (r *Root) checkNetwork() error {
	links := r.Run("ip", "-brief", "link", "show", "up").Expect(0).Stdout
	if !strings.HasPrefix(links, "lo ") || strings.Count(links, "\n") != 1 {
		return fmt.Errorf("the root must have only a loopback, but it has:\n%s", links)
	}
	return nil
}

// checkBlocklist returns an error unless Facter's configuration blocks the facts that come from
// metadata addresses. Facter only warns of a malformed file, so its parser is run without it.
func (r *Root) checkBlocklist() error {
	const printLists = `ARGV.each { |file| puts Hocon.load(file).fetch("facts").fetch("blocklist").join(" ") }`
	files := []string{"/etc/facter/facter.conf", "/etc/puppetlabs/facter/facter.conf"}
	result := r.Run("ruby", append([]string{"-rhocon", "-e", printLists}, files...)...)
	lists := slices.Collect(strings.Lines(result.Stdout))
	if result.Code != 0 || len(lists) != len(files) {
		return fmt.Errorf("facter.conf does not parse: %v", result)
	}
	for i, list := range lists {
		for _, fact := range []string{"ec2_metadata", "ec2_userdata", "az_metadata", "gce", "cloud"} {
			if !slices.Contains(strings.Fields(list), fact) {
				return fmt.Errorf("%s does not block %s", files[i], fact)
			}
		}
	}
	return nil
}
