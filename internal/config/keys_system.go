package config

func systemKeys() []Key {
	return []Key{
		{Name: "plugin.shell.state_path", Kind: Path, Roles: Node,
			Doc: "Where started jobs keep their output and results, under `jobs/`. If unset, the agent's directory in `statedir`."},
		{Name: "plugin.shell.output_mib", Kind: Int, Roles: Node, Default: "32",
			Doc: "How many MiB of stdout, and of stderr, are kept of a command or a job; below 1024."},
		{Name: "plugin.shell.keep_jobs", Kind: Duration, Roles: Node, Default: "7d",
			Doc: "How long a finished job is kept."},

		{Name: "plugin.service.provider", Kind: Choice, Roles: Node, Default: "auto",
			Choices: []string{"auto", "systemd", "openrc", "sysv", "windows", "puppet"},
			Doc:     "The service manager. `auto`, and MCollective's `puppet`, take the one that booted the host."},
		{Name: "plugin.service.init_dir", Kind: Path, Roles: Node,
			Doc: "A directory of SysV scripts to use instead of the host's services. The `rcN.d` directories are beside it."},
		{Name: "plugin.service.settle", Kind: Duration, Roles: Node, Default: "1s",
			Doc: "How long a service must hold its new state before a change counts as done."},

		{Name: "plugin.package.provider", Kind: Choice, Roles: Node, Default: "auto",
			Choices: []string{"auto", "apt", "dnf", "yum", "zypper", "apk", "puppet"},
			Doc:     "The package manager. `auto`, and MCollective's `puppet`, take the distribution's own."},
		{Name: "plugin.package.root", Kind: Path, Roles: Node,
			Doc: "A tree whose packages and repositories are managed instead of the host's."},

		{Name: "plugin.filemgr.touch_file", Kind: Path, Roles: Node,
			Doc: "The file that `touch`, `remove` and `status` use when a caller names none. If unset, `/var/run/mcollective.plugin.filemgr.touch`; on Windows, `touch` in the agent's directory in `statedir`."},
	}
}
