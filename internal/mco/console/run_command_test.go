//go:build unix

package console

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.org/muster/agents"
)

func TestShellLeavesQuotedWordsUnchanged(t *testing.T) {
	alphabet := []rune("ab=#~'\"\\$`!*?[]{},;&|<>() \t\n\r-%é")
	random := rand.New(rand.NewPCG(1, 2))
	words, script := []string{}, `printf '%s\0'`
	for range 2000 {
		word := make([]rune, random.IntN(6))
		for i := range word {
			word[i] = alphabet[random.IntN(len(alphabet))]
		}
		words = append(words, string(word))
		script += " " + quoteWord(string(word))
	}
	sh := exec.Command("sh", "-c", script)
	sh.Dir = t.TempDir()
	out, err := sh.Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); !slices.Equal(got, words) {
		t.Errorf("the shell read %q, want %q", got, words)
	}
}

func TestAnyNodeCanMakeAnInputSensitiveOrAnActionChanging(t *testing.T) {
	version := func(careful bool) agents.Schema {
		return agents.Schema{Metadata: agents.Metadata{Name: "db"}, Actions: []agents.Action{{
			Name: "login", ReadOnly: !careful, Input: map[string]agents.Input{"key": {Sensitive: careful}},
		}}}
	}
	for _, first := range []bool{true, false} {
		action := offeredActions([]agents.Schema{version(first), version(!first)})[0]
		if action.ReadOnly || !action.Sensitive("key") {
			t.Errorf("the merged action is %+v", action)
		}
	}
}
