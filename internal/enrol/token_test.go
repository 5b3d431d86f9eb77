package enrol

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
)

func testToken(t testing.TB, b Bootstrap) (Token, error) {
	b.NodeCA = string(pki.EncodeCertificates(pkitest.CA(t, pki.Node).Cert))
	token, _, err := newToken(b, []string{"first.example.com", "[2001:db8::1]:5222"})
	return token, err
}

func TestATokenSurvivesBeingCopied(t *testing.T) {
	token := pkitest.Must(testToken(t, Bootstrap{}))
	text := pkitest.Must(token.Encode())
	for _, passed := range []string{text, " " + text + "\r\n", text[:80] + "\n  " + text[80:]} {
		if diff := cmp.Diff(token, pkitest.Must(ParseToken(passed))); diff != "" {
			t.Error(diff)
		}
	}
	if want := []string{"first.example.com:4222", "[2001:db8::1]:5222"}; !cmp.Equal(token.Brokers, want) {
		t.Errorf("brokers %v, want %v", token.Brokers, want)
	}
}

func TestADamagedTokenIsRefusedWithoutBeingQuoted(t *testing.T) {
	text := pkitest.Must(pkitest.Must(testToken(t, Bootstrap{})).Encode())
	for i := len(tokenPrefix); i < len(text)-1; i++ {
		other := map[bool]string{true: "B", false: "A"}[text[i] == 'A']
		for _, damaged := range []string{text[:i], text[:i] + other + text[i+1:]} {
			if _, err := ParseToken(damaged); err == nil || err.Error() != "the token is cut short or mistyped" {
				t.Fatalf("damage at %d: %v", i, err)
			}
		}
	}
	_, err := ParseToken(strings.Replace(text, "muster1", "muster2", 1))
	securitytest.Want(t, err, "newer version")
}

func TestABootstrapWritesOnlyWhereItShould(t *testing.T) {
	for _, b := range []Bootstrap{
		{Policies: map[string]string{"../server.cfg": ""}},
		{Collectives: []string{"a\nidentity = b"}},
	} {
		_, err := testToken(t, b)
		securitytest.Want(t, err, "not a valid name")
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(pkitest.Must(pkitest.Must(testToken(f, Bootstrap{})).Encode()))
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err == nil && (len(token.Brokers) == 0 || strings.ContainsAny(strings.Join(token.Brokers, ""), " \n#")) {
			t.Fatalf("accepted the brokers %q", token.Brokers)
		}
	})
}
