//go:build unix

package shellword

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestShellLeavesQuotedWordsUnchanged(t *testing.T) {
	const invisible = "\r\x03\x1b\u202e\xff"
	alphabet := strings.Split("ab=#~'\"\\$`!*?[]{},;&|<>() \t\n-%é", "")
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"#12", invisible, "'" + invisible + "\n"}
	for range 2000 {
		word := ""
		for range random.IntN(6) {
			word += alphabet[random.IntN(len(alphabet))]
		}
		words = append(words, word)
	}
	line := Join(words...)
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\r\x03\x1b\u202e") {
		t.Error("the line has an invisible character")
	}
	sh := exec.Command("sh", "-c", `printf '%s\0' `+line)
	sh.Dir = t.TempDir()
	out, err := sh.Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); !slices.Equal(got, words) {
		t.Errorf("the shell read %q, want %q", got, words)
	}
}
