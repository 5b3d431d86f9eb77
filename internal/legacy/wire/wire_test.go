package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/pki"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func request(s *Security) Request {
	return Request{
		ID: "0123", Sender: "ops", Collective: "eu", Agent: "service", Caller: s.Caller, Filter: plain.Hash{},
		Time: time.Unix(1700000000, 0), TTL: time.Minute, Body: must(Call{Agent: "service", Action: "stop"}.Body(s.Caller)),
	}
}

func sslEnds(t *testing.T, codec plain.Codec) (client, node *Security) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"alice", "carol", "server"} {
		key := must(rsa.GenerateKey(rand.Reader, 2048))
		public := pem.EncodeToMemory(&pem.Block{
			Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&key.PublicKey),
		})
		if pki.WriteKey(at(name+".key"), key) != nil || os.WriteFile(at(name+".pem"), public, 0o600) != nil {
			t.Fatal("cannot write the keys")
		}
	}
	return must(SSL(SSLFiles{Private: at("alice.key"), Public: at("alice.pem"), Server: at("server.pem")}, codec)),
		must(SSL(SSLFiles{Private: at("server.key"), Public: at("server.pem"), ClientDir: dir}, codec))
}

func TestAlteredRequestsAreRefused(t *testing.T) {
	client, node := sslEnds(t, plain.YAML{})
	shared := PSK("a key", "uid=0")
	for _, c := range []struct {
		from, to *Security
		field    plain.Pair
		want     string
	}{
		{client, node, textField("unknown", "is passed over"), ""},
		{client, node, plain.Field("ttl", plain.Int(9999)), "not those that were signed"},
		{client, node, plain.Field("msgtime", plain.Int(1800000000)), "not those that were signed"},
		{client, node, textField("callerid", "cert=server"), "the one that every node has"},
		{node, node, textField("unknown", ""), "the one that every node has"},
		{client, node, textField("callerid", "cert=carol"), "does not match"},
		{client, node, textField("callerid", "cert=bob"), "bob.pem"},
		{client, node, textField("callerid", "cert=../alice"), "no valid callerid"},
		{client, node, textField("callerid", "xcert=alice"), "not a caller id"},
		{client, node, textField("agent", "shell"), `signed for "service"`},
		{shared, shared, textField("unknown", "is passed over"), ""},
		{shared, shared, textField("body", "\x04\x080"), "does not match"},
		{shared, shared, textField("callerid", "cert=alice"), "not a caller id"},
		{shared, shared, plain.Field("ttl", plain.Int(-1)), "no valid ttl"},
		{shared, PSK("another", "uid=0"), textField("unknown", ""), "does not match"},
	} {
		want := request(c.from)
		envelope := must(c.from.codec.Decode(must(c.from.SealRequest(want)))).(plain.Hash)
		got, err := c.to.OpenRequest(must(c.from.codec.Encode(append(envelope, c.field))))
		if err == nil {
			_, err = got.Call()
		}
		if c.want == "" && (err != nil || !cmp.Equal(got, want)) || c.want != "" &&
			(err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s with %v: got %+v, %v; want %q", c.from.Scheme, c.field, got, err, c.want)
		}
	}
	if _, err := client.OpenReply(must(client.SealReply(Reply{
		ID: "1", Sender: "web", Agent: "discovery", Body: pong,
	}))); err == nil {
		t.Error("a reply signed with a caller's key was accepted")
	}
}

func FuzzOpenRequest(f *testing.F) {
	s := PSK("a key", "uid=0")
	r := request(s)
	written, _ := WriteFilter(filter.Spec{Facts: []string{"a=b"}, Select: []string{"not (a=/b/ or c)"}})
	r.Filter = written.Value([]string{"web"})
	f.Add(must(s.SealRequest(r)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := s.OpenRequest(data); err == nil {
			_, _ = ReadFilter(got.Filter) // It is not signed, so it may be anything, but must not crash.
			if !bytes.Equal(plain.ToJSON(got.Body), plain.ToJSON(r.Body)) {
				t.Fatalf("an unsigned body was accepted: %s", plain.ToJSON(got.Body))
			}
		}
	})
}

func TestReadFilter(t *testing.T) {
	for input, want := range map[string]string{
		`{"fact":[{"fact":"a","operator":"==","value":"/x/ or b"}]}`:                                                     `a=='/x/ or b'`,
		`{"fact":[{"fact":"a","operator":"=~","value":"/x/) or (/y/"}]}`:                                                 `a=~/x\/) or (\/y/`,
		`{"fact":[{"fact":"a","operator":"!=","value":"/x/"}],"collective":"eu"}`:                                        `a!=/x/`,
		`{"compound":[[{"not":"not"},{"statement":"a!=it's"},{"or":"or"},{"statement":"b"}]]}`:                           `not a!="it's" or b`,
		`{"compound":[[{"fstatement":{"name":"fstat","params":"/a b","value":"size","operator":">","r_compare":"1"}}]]}`: `fstat('/a b').size>'1'`,
		`{"compound":[[{"statement":"a or b"}]]}`:                                                                        "",
		`{"compound":[[{"xor":"xor"}]]}`:                                                                                 "",
		`{"fact":[{"fact":"a","operator":"==","value":"'\""}]}`:                                                          `a=='\'"'`,
		`{"fact":[{"fact":"a","operator":"==","value":"' or b=' \" or c=\""}]}`:                                          "",
		`{"fact":[{"fact":"b or a","operator":"==","value":1}]}`:                                                         "",
		`{"fact":[{"fact":"a","operator":"=1 or b=","value":1}]}`:                                                        "",
		`{"fact":"a=b"}`: "",
		`{"site":["a"]}`: "",
		`null`:           "",
	} {
		spec, err := ReadFilter(must(plain.FromJSON([]byte(input))))
		if got := strings.Join(spec.Select, ";"); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestWhatRubyMisreadsIsNeverSent(t *testing.T) {
	for _, term := range []string{
		"a!=b", "a==b", "a>4", "a=>4", "os.family=Debian", "a=/(?m)b/", "a=/b$|c/", "/a/b/", "fstat('/a').size=1",
		"a='b c'",
	} {
		for _, spec := range []filter.Spec{{Select: []string{"c or not " + term}}, {With: []string{"c " + term}}} {
			if written, whole := WriteFilter(spec); whole || !cmp.Equal(written.Value(nil), Filter{}.Value(nil)) {
				t.Errorf("%+v is sent as %s", spec, plain.ToJSON(written.Value(nil)))
			}
		}
	}
}

// What is sent must let every matching node through, and no other if it is whole.
func TestWrittenFiltersKeepTheirMeaning(t *testing.T) {
	terms := rapid.SampledFrom([]string{
		"a", "b", "/^a$/", "/a|b/", "/(a)/", "x=1", "x=/^[0-9]/", "x=/a/", "x!=1", "y=a/b", "x>0", "x='1 a'",
	})
	var expression func(t *rapid.T, depth int) string
	expression = func(t *rapid.T, depth int) string {
		form := rapid.SampledFrom([]string{
			"", "not A", "!A", "(A)", "( A )", "A and B", "A or B", "not(A)",
		}).Draw(t, "form")
		if depth == 0 || form == "" {
			return terms.Draw(t, "term")
		}
		return strings.NewReplacer("A", expression(t, depth-1), "B", expression(t, depth-1)).Replace(form)
	}
	rapid.Check(t, func(t *rapid.T) {
		spec := filter.Spec{Select: []string{expression(t, 3)}, With: rapid.SliceOfN(terms, 0, 1).Draw(t, "with")}
		node := &filter.Node{
			Classes: rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "ab"})).Draw(t, "classes"),
			Facts:   must(facts.Parse([]byte(rapid.SampledFrom([]string{"x: 1", "x: a\ny: a/b", "x: 1 a"}).Draw(t, "facts")))),
		}
		written, whole := WriteFilter(spec)
		want := must(must(filter.Parse(spec)).Match(node))
		got := must(must(filter.Parse(must(ReadFilter(written.Value(nil))))).Match(node))
		if got != want && (whole || want == filter.Yes) {
			t.Fatalf("%+v says %v, but was sent as %s", spec, want, plain.ToJSON(written.Value(nil)))
		}
	})
}
