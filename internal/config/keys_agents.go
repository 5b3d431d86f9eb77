package config

// The keys of the standard agents, which read them through [ForAgent].
const (
	ShellStatePath Path     = "plugin.shell.state_path"
	ShellOutputMiB Int      = "plugin.shell.output_mib"
	ShellKeepJobs  Duration = "plugin.shell.keep_jobs"

	ServiceProvider Choice   = "plugin.service.provider"
	ServiceInitDir  Path     = "plugin.service.init_dir"
	ServiceSettle   Duration = "plugin.service.settle"

	SystemAllowReboot   Bool    = "plugin.system.allow_reboot"
	SystemRebootCommand Command = "plugin.system.reboot_command"
	SystemReadyCommand  Command = "plugin.system.ready_command"
	SystemRoot          Path    = "plugin.system.root"

	PackageProvider Choice = "plugin.package.provider"
	PackageRoot     Path   = "plugin.package.root"

	TaskModulePath Paths = "plugin.task.modulepath"
	TaskFeatures   List  = "plugin.task.features"

	FileMgrTouchFile Path = "plugin.filemgr.touch_file"

	NRPEConfDir   Path  = "plugin.nrpe.conf_dir"
	NRPEConfFile  Text  = "plugin.nrpe.conf_file"
	NRPEConfPath  Paths = "plugin.nrpe.conf_path"
	NRPERunAsUser Text  = "plugin.nrpe.runas_user"

	PuppetCommand             Command = "plugin.puppet.command"
	PuppetConfig              Path    = "plugin.puppet.config"
	PuppetStateDir            Path    = "plugin.puppet.statedir"
	PuppetPublicDir           Path    = "plugin.puppet.publicdir"
	PuppetPIDFile             Path    = "plugin.puppet.pidfile"
	PuppetWindowsService      Text    = "plugin.puppet.windows_service"
	PuppetSplay               Bool    = "plugin.puppet.splay"
	PuppetSplayLimit          Int     = "plugin.puppet.splaylimit"
	PuppetSignalDaemon        Bool    = "plugin.puppet.signal_daemon"
	PuppetAllowServerOverride Bool    = "plugin.puppet.allow_server_override"
	PuppetTypeWhitelist       List    = "plugin.puppet.resource_type_whitelist"
	PuppetTypeBlacklist       List    = "plugin.puppet.resource_type_blacklist"
	PuppetAllowManaged        Bool    = "plugin.puppet.resource_allow_managed_resources"
)

// PuppetNameWhitelist returns the key that lists the allowed names of a resource type.
func PuppetNameWhitelist(resourceType string) List {
	return List("plugin.puppet.resource_name_whitelist." + resourceType)
}

// PuppetNameBlacklist returns the key that lists the refused names of a resource type.
func PuppetNameBlacklist(resourceType string) List {
	return List("plugin.puppet.resource_name_blacklist." + resourceType)
}

// TaskInterpreter returns the key of the command that runs the tasks whose files have an extension.
func TaskInterpreter(extension string) Command {
	return Command("plugin.task.interpreter." + extension)
}

func agentKeys() []declaration {
	return []declaration{
		{
			Key: ShellStatePath, Roles: Node,
			Doc: "Where started jobs keep their output and results, under `jobs/`. " +
				"If unset, the agent's directory in `statedir`.",
		},
		{Key: ShellOutputMiB, Roles: Node, Default: "32",
			Doc: "How many MiB of stdout, and of stderr, are kept of a command or a job; below 1024."},
		{Key: ShellKeepJobs, Roles: Node, Default: "7d",
			Doc: "How long a finished job is kept."},

		{Key: ServiceProvider, Roles: Node, Default: "auto",
			Choices: []string{"auto", "systemd", "openrc", "sysv", "windows", "puppet"},
			Doc:     "The service manager. `auto`, and MCollective's `puppet`, take the one that booted the host."},
		{
			Key: ServiceInitDir, Roles: Node,
			Doc: "A directory of SysV scripts to use instead of the host's services. " +
				"The `rcN.d` directories are beside it.",
		},
		{Key: ServiceSettle, Roles: Node, Default: "1s",
			Doc: "How long a service must hold its new state before a change counts as done."},

		{Key: SystemAllowReboot, Roles: Node, Default: "true",
			Doc: "Whether the node may reboot its host. A lab's nodes may not."},
		{Key: SystemRebootCommand, Roles: Node,
			Doc: "The command that reboots the host. If unset, `systemctl reboot`, `reboot` or `shutdown.exe /r /f`."},
		{Key: SystemReadyCommand, Roles: Node,
			Doc: "A command that is repeated after a reboot until it succeeds. Only then is the reboot `ok`."},
		{
			Key: SystemRoot, Roles: Node,
			Doc: "A tree that stands for the host in a test: it has the boot id, the signs of a pending reboot " +
				"and the programs in `usr/bin`. With it, only `plugin.system.reboot_command` can reboot.",
		},

		{Key: PackageProvider, Roles: Node, Default: "auto",
			Choices: []string{"auto", "apt", "dnf", "yum", "zypper", "apk", "puppet"},
			Doc:     "The package manager. `auto`, and MCollective's `puppet`, take the distribution's own."},
		{Key: PackageRoot, Roles: Node,
			Doc: "A tree whose packages and repositories are managed instead of the host's."},

		{
			Key: FileMgrTouchFile, Roles: Node,
			Doc: "The file that `touch`, `remove` and `status` use when a caller names none. " +
				"If unset, `/var/run/mcollective.plugin.filemgr.touch`; " +
				"on Windows, `touch` in the agent's directory in `statedir`.",
		},

		{
			Key: NRPEConfDir, Roles: Node,
			Doc: "The directory whose `*.cfg` files, at any depth, define the checks. " +
				"If unset, `/etc/nagios/nrpe.d` or `/etc/nrpe.d`.",
		},
		{Key: NRPEConfFile, Roles: Node,
			Doc: "The one file in that directory to read, in place of all."},
		{Key: NRPEConfPath, Roles: Node,
			Doc: "Several directories to read, in place of `conf_dir`. Later ones win."},
		{Key: NRPERunAsUser, Roles: Node,
			Doc: "The account that checks run as. If unset, a daemon that is root uses NRPE's `nrpe_user`, " +
				"or else the first of `nagios`, `nrpe` and `nobody` that exists."},

		{
			Key: PuppetCommand, Roles: Node,
			Doc: "The command that runs Puppet's agent, without a shell. " +
				"If unset, `puppet agent`, from the PATH or Puppet's own directory.",
		},
		{Key: PuppetConfig, Roles: Node,
			Doc: "A `puppet.conf` to use in place of Puppet's default."},
		{Key: PuppetStateDir, Roles: Node,
			Doc: "Puppet's `statedir`. If unset, Puppet is asked where its files are."},
		{Key: PuppetPublicDir, Roles: Node,
			Doc: "Puppet's `publicdir`, where versions from 7 write the run summary. Used only with `statedir`."},
		{Key: PuppetPIDFile, Roles: Node,
			Doc: "The Puppet daemon's `pidfile`. Used only with `statedir`."},
		{Key: PuppetWindowsService, Roles: Node, Default: "puppet",
			Doc: "The name of Puppet's service on Windows."},
		{Key: PuppetSplay, Roles: Node, Default: "true",
			Doc: "Whether a run that is neither forced nor waited for starts after a random delay."},
		{Key: PuppetSplayLimit, Roles: Node, Default: "30",
			Doc: "The longest such delay, in seconds."},
		{Key: PuppetSignalDaemon, Roles: Node, Default: "true",
			Doc: "Whether a run without options is left to an idle Puppet daemon, which is signalled after the splay."},
		{Key: PuppetAllowServerOverride, Roles: Node, Default: "false",
			Doc: "Whether a caller may choose the Puppet server, which amounts to root on the node."},
		{Key: PuppetTypeWhitelist, Roles: Node,
			Doc: "The types that the `resource` action may apply. With neither list, it applies none."},
		{Key: PuppetTypeBlacklist, Roles: Node,
			Doc: "The types that `resource` may not apply, in place of the whitelist."},
		{Key: PuppetNameWhitelist("TYPE"), Roles: Node,
			Doc: "The only names of that type that `resource` may apply."},
		{Key: PuppetNameBlacklist("TYPE"), Roles: Node,
			Doc: "The names of that type that `resource` may not apply, in place of the whitelist."},
		{Key: PuppetAllowManaged, Roles: Node, Default: "false",
			Doc: "Whether `resource` may apply a resource that is in the node's catalog."},

		{Key: TaskModulePath, Roles: Node,
			Doc: "Directories of Puppet modules whose [tasks](tasks.md) the node offers, after those in `modules`."},
		{Key: TaskFeatures, Roles: Node,
			Doc: "Features that tasks may require, beside `shell` or `powershell`, and `puppet-agent` if it is found."},
		{Key: TaskInterpreter("EXTENSION"), Roles: Node,
			Doc: "The command that runs the tasks whose files have that extension, such as `rb`, " +
				"in place of their `#!` line."},

		{Key: Text("plugin.iptables.chain"), Roles: Node,
			Retired: "blocks are kept in the firewall agent's own nftables table"},
		{Key: Text("plugin.iptables.target"), Roles: Node,
			Retired: "a blocked address's packets are always dropped"},
	}
}
