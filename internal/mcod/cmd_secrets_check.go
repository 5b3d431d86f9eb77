package mcod

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/doctor"
	"example.org/muster/policies"
)

func newSecretsCheckCommand(e *env) *cobra.Command {
	var broker bool
	check := &cobra.Command{
		Use:   "check [sdb://PROFILE/KEY...]",
		Short: "Test each secret profile, printing no value",
		Long: `Tests each profile's settings and login, each reference in the configuration, and
secrets.policy. Given references, it fetches those instead, under no policy.
It prints no value, and exits 1 if anything fails.

Run it as the daemon's account, and with its environment.`,
		RunE: func(cmd *cobra.Command, references []string) error {
			role := config.Node
			if broker {
				role = config.Broker
			}
			cfg, err := e.load(role, nil)
			if err != nil {
				return err
			}
			for _, warning := range cfg.Warnings() {
				fmt.Fprintln(e.stderr, "warning:", printable.Line(warning))
			}
			if role == config.Node {
				cfg = withStoredBundle(&doctor.Report{}, cfg) // mcod doctor reports a broken bundle.
			}
			c := secretsCheck{env: e, cfg: cfg, resolver: secrets.New(cfg)}
			return c.run(cmd.Context(), references)
		},
	}
	check.Flags().BoolVar(&broker, "broker", false, "read a broker's configuration, not a node's")
	return check
}

type secretsCheck struct {
	*env
	cfg      *config.Config
	resolver *secrets.Resolver
	failed   bool
}

func (c *secretsCheck) run(ctx context.Context, references []string) error {
	for i, reference := range references {
		c.fetch(ctx, fmt.Sprint("argument ", i+1), reference)
	}
	if len(references) == 0 {
		for _, name := range c.resolver.Profiles() {
			summary, err := c.resolver.Check(ctx, name)
			c.report(fmt.Sprintf("profile %s (%s)", name, c.resolver.Driver(name)), summary, err)
		}
		for _, s := range c.cfg.Settings() {
			if strings.HasPrefix(s.Value, secrets.Scheme) {
				c.fetch(ctx, s.Key, s.Value)
			}
		}
		if len(c.resolver.Profiles()) == 0 {
			return fmt.Errorf("%s has no profile; one begins with plugin.sdb.PROFILE.driver", c.cfg.File())
		}
		if c.cfg.Role() == config.Node {
			c.checkPolicy()
		}
	}
	if c.failed {
		return exitStatus(1)
	}
	return nil
}

func (c *secretsCheck) fetch(ctx context.Context, subject, reference string) {
	ref, err := secrets.ParseRef(reference)
	if err == nil {
		_, err = c.resolver.Resolve(ctx, ref)
	}
	c.report(subject, "fetched "+ref.String(), err)
}

func (c *secretsCheck) checkPolicy() {
	path := filepath.Join(c.cfg.PolicyDir(), "secrets.policy")
	if !textfile.Stat(path).Exists() {
		fmt.Fprintf(c.stderr, "warning: there is no %s, so no caller can use a secret\n", printable.Line(path))
		return
	}
	_, problems, err := policies.Check(path)
	for _, p := range problems {
		if p.Warning {
			fmt.Fprintln(c.stderr, printable.Line(p.String()))
		} else {
			err = errors.Join(err, errors.New(p.String()))
		}
	}
	c.report("policy", path+" is valid", err)
}

// report prints one line for a success, and one more for each cause of a failure.
func (c *secretsCheck) report(subject, success string, err error) {
	if err == nil {
		fmt.Fprintln(c.stdout, "ok    ", printable.Line(subject+": "+success))
		return
	}
	c.failed = true
	causes := strings.Split(err.Error(), "\n")
	if settings, ok := errors.AsType[*secrets.SettingsError](err); ok && settings.Error() == err.Error() {
		causes = settings.Problems
	}
	fmt.Fprintln(c.stdout, "FAILED", printable.Line(subject))
	for _, cause := range causes {
		fmt.Fprintln(c.stdout, "        ", printable.Line(cause))
	}
}
