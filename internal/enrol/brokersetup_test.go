package enrol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
)

func TestInitAdminNeverReplacesACA(t *testing.T) {
	for lost, isRefused := range map[string]bool{
		"client.cfg":                 false,
		"client.cfg ca":              true,
		"client.cfg ca broker.setup": true,
		"client.cfg ca/node-ca.pem":  false,
		"client.cfg broker.setup":    true,
		"client.cfg ca admin":        true,
	} {
		o := BrokerOptions{Dir: t.TempDir(), Hosts: []string{"first.example.com"}, Port: 4222}
		pkitest.Must(InitAdmin(o, "alice"))
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(o.Dir, name))
			return string(text)
		}
		before := map[string]string{nodeCAFile: read(nodeCAFile), BrokerSetupFile: read(BrokerSetupFile)}
		before[callerCAKeyFile] = read(callerCAKeyFile)
		for name := range strings.FieldsSeq(lost) {
			if err := os.RemoveAll(filepath.Join(o.Dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := InitAdmin(o, "alice"); (err != nil) != isRefused {
			t.Errorf("without %s: %v", lost, err)
		}
		for name, text := range before {
			if now := read(name); now != text && (now != "" || !isRefused) {
				t.Errorf("without %s, %s changed", lost, name)
			}
		}
	}
}
