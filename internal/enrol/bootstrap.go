package enrol

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
)

const bootstrapVersion = 1

// A Bootstrap holds the CAs, collectives and policies that a new node starts with. The broker
// stores it with a join token and sends it to each node that joins. The token holds its digest, so
// the broker cannot alter it.
type Bootstrap struct {
	Version int `json:"version"`
	// NodeCA and CallerCA are PEM.
	NodeCA      string   `json:"node_ca"`
	CallerCA    string   `json:"caller_ca"`
	Collectives []string `json:"collectives,omitempty"`
	// Policies has the text of each file for policies/.
	Policies map[string]string `json:"policies,omitempty"`
}

// firstPolicies returns the folder of the policies that an administrator's tokens carry by default:
// policies/ if there is one, and otherwise those of the starter bundle.
func (f configDir) firstPolicies() string {
	if f.has("policies") {
		return f.path("policies")
	}
	return f.path(StarterBundle + "/policies")
}

// readPolicies returns the policy files in dir, and its groups file. If dir does not exist and
// operator is given, it returns a policy that allows only that operator.
func readPolicies(dir, operator string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) && operator != "" {
		return map[string]string{defaultPolicy: string(firstPolicy(operator))}, nil
	}
	if err != nil {
		return nil, err
	}
	policies := map[string]string{}
	for _, e := range entries {
		if name := e.Name(); name == "groups" || filepath.Ext(name) == ".policy" && name[0] != '.' {
			text, err := textfile.Read(filepath.Join(dir, name))
			if err != nil {
				return nil, err
			}
			policies[name] = string(text)
		}
	}
	return policies, nil
}

// bootstrapOf returns the CAs and collectives that an operator's configuration trusts.
func bootstrapOf(cfg *config.Config) (b Bootstrap, err error) {
	if scheme := config.SecurityProvider.Get(cfg); scheme != "x509" {
		return b, fmt.Errorf("this sets up hosts for securityprovider x509, but %s has %s", cfg.File(), scheme)
	}
	if err := trust.Require(cfg, config.X509NodeCA, config.X509CallerCA); err != nil {
		return b, err
	}
	nodes, err := pki.ReadCertificates(config.X509NodeCA.Get(cfg))
	if err != nil {
		return b, err
	}
	callers, err := pki.ReadCertificates(config.X509CallerCA.Get(cfg))
	return Bootstrap{
		NodeCA: string(pki.EncodeCertificates(nodes...)), CallerCA: string(pki.EncodeCertificates(callers...)),
		Collectives: config.Collectives.Get(cfg),
	}, err
}
