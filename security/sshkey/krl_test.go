package sshkey

import (
	"math/big"
	"math/rand"
	"slices"
	"testing"
	"testing/quick"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
)

func section(kind byte, parts ...[]byte) []byte {
	return append([]byte{kind}, sshString(slices.Concat(parts...))...)
}

func sshString(b []byte) []byte { return ssh.Marshal(struct{ B []byte }{b}) }
func sshUint64(n uint64) []byte { return ssh.Marshal(struct{ N uint64 }{n}) }

func krlOf(sections ...[]byte) []byte {
	return slices.Concat([]byte(krlMagic), []byte{0, 0, 0, 1}, make([]byte, 3*8+2*4), slices.Concat(sections...))
}

func publicKey() ssh.PublicKey { return pkitest.Must(ssh.NewPublicKey(pki.NewKey().Public())) }

func TestEachFormOfSerialsRevokesExactlyThose(t *testing.T) {
	authority, other, key := publicKey(), publicKey(), publicKey()
	property := func(offset, bits uint64) bool {
		offset = min(offset, 1<<64-200) + 1
		var list, ranges []byte
		for i := range uint64(64) {
			if bits>>i&1 == 1 {
				list = append(list, sshUint64(offset+i)...)
				ranges = append(ranges, section(krlSerialRange, sshUint64(offset+i), sshUint64(offset+i))...)
			}
		}
		bitmap := section(krlSerialBitmap, sshUint64(offset), ssh.Marshal(struct{ N *big.Int }{new(big.Int).SetUint64(bits)}))
		for _, form := range [][]byte{section(krlSerialList, list), ranges, bitmap} {
			krl := krlOf(section(krlCertificates, sshString(authority.Marshal()), sshString(nil), form))
			parsed, err := parseRevocationList(krl)
			if err != nil {
				return false
			}
			for serial := offset - 1; serial <= offset+64; serial++ {
				want := serial >= offset && bits>>(serial-offset)&1 == 1
				if parsed.contains(&ssh.Certificate{Key: key, SignatureKey: authority, Serial: serial}) != want ||
					parsed.contains(&ssh.Certificate{Key: key, SignatureKey: other, Serial: serial}) {
					return false
				}
			}
			// A list that was cut short must not pass for one that revokes less.
			for end := len(krlOf()) + 1; end < len(krl); end++ {
				if _, err := parseRevocationList(krl[:end]); err == nil {
					return false
				}
			}
		}
		return true
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 50, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestAKRLWithPartsThatAreNotUnderstoodIsRefused(t *testing.T) {
	extension := func(critical byte) []byte {
		return section(krlExtension, sshString([]byte("x@example.org")), []byte{critical}, sshString(nil))
	}
	for name, c := range map[string]struct {
		krl   []byte
		valid bool
	}{
		"an optional extension": {krlOf(extension(0)), true},
		"a signature":           {krlOf(section(krlSignature, []byte("key")), sshString([]byte("signature"))), true},
		"a critical extension":  {krlOf(extension(1)), false},
		"an unknown section":    {krlOf(section(6)), false},
		"a short hash":          {krlOf(section(krlSHA256, sshString([]byte("short")))), false},
		"a later version":       {slices.Replace(krlOf(), 11, 12, 2), false},
	} {
		if _, err := parseRevocationList(c.krl); (err == nil) != c.valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzRevocationList(f *testing.F) {
	key := publicKey()
	revocation := section(krlKeys, sshString(key.Marshal()))
	f.Add(section(krlCertificates, sshString(nil), sshString(nil),
		section(krlSerialBitmap, sshUint64(1), sshString([]byte{5})), section(krlKeyIDs, sshString([]byte("id")))))
	f.Add(ssh.MarshalAuthorizedKey(publicKey()))
	f.Fuzz(func(t *testing.T, more []byte) {
		// Nothing that follows a revocation can undo it, in either format.
		for _, data := range [][]byte{krlOf(revocation, more), append(ssh.MarshalAuthorizedKey(key), more...)} {
			list, err := parseRevocationList(data)
			if err != nil {
				continue
			}
			list.contains(&ssh.Certificate{Key: publicKey(), SignatureKey: publicKey(), Serial: uint64(len(more))})
			if !list.contains(key) {
				t.Fatal("the key is not revoked")
			}
		}
	})
}
