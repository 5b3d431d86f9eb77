package process

import (
	"strings"
	"testing"
)

func TestCommandLinesHideCredentials(t *testing.T) {
	for args, want := range map[string]string{
		"app|--password|two words|--port|80":           "app --password [masked] --port 80",
		"app|--db-password=two words|-v":               "app --db-password=[masked] -v",
		"java|-Djavax.net.ssl.keyStorePassword=x|Main": "java -Djavax.net.ssl.keyStorePassword=[masked] Main",
		"sh|-c|API_KEY='a b' run --token t1; echo":     "sh -c API_KEY=[masked] run --token [masked] echo",
		"psql|postgres://app:p@ss@db/app":              "psql postgres://app:[masked]@db/app",
		"mysql|-uroot|-ps3cret|shop":                   "mysql -uroot -p[masked] shop",
		"curl|-H|Authorization: Bearer abc|-u|me:pw|x.test": "curl -H Authorization: " +
			"Bearer [masked] -u me:[masked] x.test",
		`app|{"token": "abc"}`:                            `app {"token": [masked]}`,
		"app.exe|/Password:x":                             "app.exe /Password:[masked]",
		"app|--password-file|/etc/pw|-p|80|http://h:80/a": "app --password-file /etc/pw -p 80 http://h:80/a",
		"/usr/bin/passwd|alice":                           "/usr/bin/passwd alice",
	} {
		if got := commandLine("name", strings.Split(args, "|")); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := commandLine("kthreadd", nil); got != "[kthreadd]" {
		t.Errorf("without arguments: got %s", got)
	}
	if got := commandLine("app", []string{
		"app", strings.Repeat("x", maxCmdlineLength-20) + "x://me:hunter2hunter2hunter2@host",
	}); got != "app ..." {
		t.Errorf("a long line: got %.40s", got)
	}
}
