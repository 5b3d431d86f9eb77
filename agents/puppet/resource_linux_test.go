//go:build puppet

package puppet_test

import "testing"

func TestManagedResourcesAreRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "resource_type_whitelist = service, file")
	const service = `"ensure": "running", "provider": "base", "status": "/bin/true"`
	s.startServer("8140",
		resource("Service", "NetworkManager", service),
		resource("Service", "web server", service+`, "name": "Nginx"`),
		resource("File", "greeting", `"path": "/tmp/Greeting", "content": "hello"`),
		resource("File", "/tmp/Études/", `"ensure": "directory"`),
		resource("Exec", "a script\nif [ -e x ]\nthen", `"command": "/bin/true"`),
	)
	s.want(s.mco("puppet runonce --wait"), 0)
	for name, kind := range map[string]string{
		"NetworkManager": "Service", "Nginx": "Service", "/tmp/Greeting": "File", "/tmp/Études": "File",
	} {
		s.want(s.mco("puppet resource", kind, name, "--noop"), 2, "is in the node's catalog")
		s.wantData(kind+"["+name+"]", `"managed":true`)
	}
	s.wantData("Service[cron]", `"managed":false`)
	s.want(s.mco("rpc puppet last_run_summary --json"), 0, `"type_distribution":{"Exec":1,"File":2,"Service":2}`)
}

func TestOneResourceIsAppliedWhateverPuppetsSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t, `[main]
splay = true
splaylimit = 1000d
environment = only_on_the_server
tags = other
write_catalog_summary = true
catalog_cache_terminus = json
node_terminus = exec
external_nodes = /bin/false
`, "resource_type_whitelist = file")

	const content = `it's ${x} in Zürich \`
	s.want(s.mco("puppet resource file /tmp/a content=x --noop --json"), 0, `"changed":true`)
	if s.Exists("/tmp/a") {
		t.Error("--noop made the file")
	}
	s.want(s.mco("puppet resource file /tmp/a mode=0640 --json", "content="+content), 0, `"changed":true`)
	s.wantFile("/tmp/a", content)
	s.want(s.Run("stat", "-c", "%a", "/tmp/a"), 0, "640")
	s.want(s.mco("puppet resource file /tmp/a ensure=file --json"), 0, `"changed":false`)
	s.want(s.mco("puppet resource file /missing/a content=x"), 2, "applying File[/missing/a]", "No such file")

	s.want(s.mco("puppet status"), 0, "never run")
	for _, file := range []string{
		stateDir + "resources.txt", stateDir + "classes.txt", "/var/cache/puppet/client_data/catalog",
	} {
		if s.Exists(file) {
			t.Errorf("%s was written, which is for the node's own catalog", file)
		}
	}

	s.WriteFile("/etc/puppet/puppet.conf", "[main]\nnoop = true\n")
	s.want(s.mco("puppet resource file /tmp/b content=x"), 2, "Puppet is set to noop")
}
