package secrets_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
	"testing"
)

// holds reports whether data has text in it, as it is or under up to three
// wrappings of base64 and hexadecimal. It decodes the data, where the mask
// encodes the value, so that the two share no blind spot. text must have no
// character that quoting changes.
func holds(data []byte, text string) bool {
	word := regexp.MustCompile(`[A-Za-z0-9+/_-]{12,}`)
	standard := strings.NewReplacer("-", "+", "_", "/")
	var search func(data []byte, depth int) bool
	search = func(data []byte, depth int) bool {
		if bytes.Contains(data, []byte(text)) ||
			bytes.Contains(bytes.ToLower(data), []byte(hex.EncodeToString([]byte(text)))) {
			return true
		}
		if depth == 0 {
			return false
		}
		for _, run := range word.FindAll(data, -1) {
			for offset := range 4 {
				// A stray character at the end leaves what was decoded before it.
				decoded, _ := base64.RawStdEncoding.DecodeString(standard.Replace(string(run[offset:])))
				if search(decoded, depth-1) {
					return true
				}
			}
		}
		return false
	}
	return search(data, 3)
}

func TestTheSearchSeesThroughEncodings(t *testing.T) {
	const text = "Needle42"
	wrap := func(s string) string {
		return `{"k":"x` + base64.URLEncoding.EncodeToString([]byte("\xfb\xff"+s)) + `"}`
	}
	for _, data := range []string{text, wrap(text), wrap(wrap(wrap(text))), wrap(hex.EncodeToString([]byte(text)))} {
		if !holds([]byte(data), text) || holds([]byte(data), "Needle43") {
			t.Errorf("wrong about %s", data)
		}
	}
}
