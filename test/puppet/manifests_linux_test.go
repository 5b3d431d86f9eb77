//go:build puppet

package puppet

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestPuppetLintPasses(t *testing.T) {
	t.Parallel()
	newBareHost(t).Run("puppet-lint", "--fail-on-warnings", "/modules/muster").Expect(0)
}

func TestEveryParameterIsTypedAndDocumented(t *testing.T) {
	manifests := os.DirFS(filepath.Join(fleettest.Root(t), "packaging/puppet/manifests"))
	signature := regexp.MustCompile(`(?ms)^(?:class|define) \S+ \($(.*?)^\) \{`)
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return found
	}
	total := 0
	err := fs.WalkDir(manifests, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(manifests, name)
		typed := names(`(?m)^  [A-Z].*? \$(\w+)`, signature.FindString(string(text)))
		all := names(`(?m)^  .*?\$(\w+)`, signature.FindString(string(text)))
		documented := names(`# @param (\w+) \S`, string(text))
		if !slices.Equal(all, typed) || !slices.Equal(all, documented) {
			t.Errorf("%s has %v, types %v and documents %v", name, all, typed, documented)
		}
		total += len(all)
		return err
	})
	if err != nil || total == 0 {
		t.Fatalf("found %d parameters: %v", total, err)
	}
}

func TestBadManifestsDoNotCompile(t *testing.T) {
	t.Parallel()
	node := func(parameters string) string {
		return "class { 'muster': middleware_hosts => ['b'], " + parameters + " }\n"
	}
	const key, token = "psk => " + psk + ", ", "join_token => Sensitive('" + secretMark + "'), "
	rule := func(parameters string) string {
		return node(key) + "muster::actionpolicy::rule { 'r': agent => 'shell', " + parameters + " }"
	}
	// An empty error means that the manifest compiles.
	cases := [][2]string{
		{node(key), ""},
		{node("server => false, client => true, node_ca => '/a', caller_ca => '/b'"), ""},
		{node("node_ca => '/a', caller_ca => '/b', node_cert => '/c', node_key => '/d'"), ""},
		{node(""), "give a credential"},
		{node("securityprovider => 'psk'"), "needs psk, which has no default"},
		{node("psk => '" + secretMark + "'"), "expects a Muster::Secret"},
		{node(key + token), "join_token is a credential for x509"},
		{node(token + "puppet_certificates => true, identity => 'a'"), "give one credential"},
		{node(token + "server => false, client => true"), "needs node_ca and caller_ca"},
		{node("puppet_certificates => true, identity => 'a'"), "needs callers"},
		{node(key + "connector => 'activemq'"), "needs middleware_password"},
		{node(token + "connector => 'redis'"), "needs the securityprovider psk or ssl"},
		{node(key + "connector => 'redis', middleware_ssl => true"), "has no TLS"},
		{node(key + "middleware_multiple_ports => true"), "needs a port for each"},
		{node(key + `identity => "a\nrpcauthorization = false"`), "parameter 'identity'"},
		{node(key + `secret_stores => { 'v' => { 'driver' => 'vault', 'token' => '` + secretMark + `' } }`), "Muster::Secret"},
		{node(token) + "muster::actionpolicy { 'shell': }", "bundles own this node's policies"},
		{node(token) + "muster::actionpolicy::rule { 'r': agent => 'shell' }", "bundles own this node's policies"},
		{node(key + "bundle_pushers => ['uid=0']"), "needs policy_owner => 'bundles'"},
		{node(key) + "muster::actionpolicy { '../server': }", "Muster::Name"},
		{node(key) + `muster::server::setting { 'loglevel': value => "info\nrpcaudit = false" }`, "parameter 'value'"},
		{node(key) + `muster::server::setting { "a = b\nc": value => 1 }`, "parameter 'setting'"},
		{rule(`callerid => "uid=1\t*\t*\nallow\t*"`), "parameter 'callerid'"},
		{rule(`actions => "run\t*"`), "parameter 'actions'"},
		{rule(`actions => ' '`), "parameter 'actions'"},
		{rule(`classes => 'a #b'`), "would start a comment"},
		{rule(`fact_filter => "input('command').value='echo #1'"`), ""},
		{node(key) + "muster::user { 'alice': }", "needs client => true"},
		{node(token+"client => true") + "muster::user { 'alice': }", "needs the operator's certificate"},
		{node(key+"client => true, middleware_ssl_cert => '/a', middleware_ssl_key => '/b'") + "muster::user { 'alice': }",
			"give the operator's own middleware_ssl_cert"},
		{node(key+"client => true") + "muster::user::setting { 's': username => 'alcie', setting => 'ttl', value => 1 }",
			"user alcie"},
		{node(key) + "muster::plugin { 'backup': }", "give either source or package"},
		{"include muster::broker", "give a credential"},
		{"class { 'muster::broker': setup => " + psk + " }", "setup needs admins"},
		{`class { 'muster::broker': logins => { 'a' => { 'kind' => 'node', 'password' => Sensitive("` + secretMark +
			`\ncaller b c") } } }`, "the password of a has a space"},
	}
	var manifests, errors []string
	for _, c := range cases {
		manifests = append(manifests, c[0])
	}
	list, err := json.Marshal(manifests)
	if err != nil {
		t.Fatal(err)
	}
	h := newBareHost(t)
	h.WriteFile("/tmp/manifests.json", string(list))
	h.Copy("testdata/compile.rb", "/tmp/compile.rb")
	result := h.Run("ruby", "/tmp/compile.rb", "/tmp/manifests.json").Expect(0)
	if err := json.Unmarshal([]byte(result.Stdout), &errors); err != nil || len(errors) != len(cases) {
		t.Fatal(err, result)
	}
	for i, c := range cases {
		got, want := errors[i], c[1]
		if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, secretMark) {
			t.Errorf("%s\ngot %q, want %q and no secret", c[0], got, want)
		}
	}
}
