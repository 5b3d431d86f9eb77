package psk_test

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"os/user"
	"strconv"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security/psk"
)

func TestSuite(t *testing.T) {
	securitytest.Run(t, func(*testing.T) securitytest.Fleet {
		key := rand.Text()
		return securitytest.Fleet{
			Alice: pkitest.Must(psk.New(psk.Options{Key: key, CallerType: "identity", Identity: "alice"})),
			Bob:   pkitest.Must(psk.New(psk.Options{Key: key})),
			Web:   pkitest.Must(psk.New(psk.Options{Key: key, Node: "web01"})),
			DB:    pkitest.Must(psk.New(psk.Options{Key: key, Node: "db01"})),
		}
	})
}

func TestWellKnownKeysAreRefused(t *testing.T) {
	for _, key := range []string{"", "changemeplease", "unset", "ChangeMePlease", `"unset"`} {
		_, err := psk.New(psk.Options{Key: key, Node: "web01"})
		securitytest.Want(t, err, "well known")
	}
}

func TestCallerTypes(t *testing.T) {
	me := pkitest.Must(user.Current())
	node := pkitest.Must(psk.New(psk.Options{Key: "a key", Node: "web01"}))
	for callerType, want := range map[string]string{
		"":         "uid=" + strconv.Itoa(os.Getuid()),
		"uid":      "uid=" + strconv.Itoa(os.Getuid()),
		"gid":      "gid=" + strconv.Itoa(os.Getgid()),
		"user":     "user=" + me.Username,
		"group":    "group=" + pkitest.Must(user.LookupGroupId(strconv.Itoa(os.Getgid()))).Name,
		"identity": "identity=desk.example.com",
	} {
		caller := pkitest.Must(psk.New(psk.Options{Key: "a key", CallerType: callerType, Identity: "desk.example.com"}))
		if caller.Name() != want {
			t.Errorf("type %q: the caller is %s, want %s", callerType, caller.Name(), want)
		}
		securitytest.Want(t, securitytest.Check(t, caller, node), "")
	}
}

// The value was computed apart from this package, with Python's hmac module.
func TestVector(t *testing.T) {
	node := pkitest.Must(psk.New(psk.Options{Key: "correct horse", Node: "web01"}))
	const want = "b94af0610b9756d48f56db07b0eeccb1bc1206d7d68d2b0edf83664c5f737b77"
	if got := hex.EncodeToString(securitytest.Sign(t, node, []byte("pong")).Value); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
