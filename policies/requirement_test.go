package policies_test

import (
	"crypto/sha256"
	"encoding/base64"
	"math/rand"
	"strconv"
	"strings"
	"testing"
	"testing/quick"

	"example.org/muster/policies"
)

func keyOf(seed string) string {
	digest := sha256.Sum256([]byte(seed))
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(digest[:])
}

// signers takes NAME, for someone with their own key, or NAME:OWNER, for someone with OWNER's key.
func signers(words string) (all []policies.Signer) {
	for word := range strings.FieldsSeq(words) {
		name, owner, borrowed := strings.Cut(word, ":")
		signer := policies.Signer{ID: "cert=" + name, Key: keyOf(name)}
		if borrowed {
			signer.Key = keyOf(owner)
		}
		if borrowed && owner == "" {
			signer.Key = ""
		}
		all = append(all, signer)
	}
	return all
}

func storeWithTeam(t testing.TB, policy string) *policies.Store {
	groups := "sre cert=ann cert=bob cert=Bob cert=cat cert=dan\npinned key=" + keyOf("ann") + " key=" + keyOf("bob")
	files := map[string]string{"x.policy": policy, "secrets.policy": policy, "kill.policy": policy, "groups": groups}
	return policies.Open(policies.Options{Dir: write(t, files)})
}

func signedRequest(t testing.TB, caller, approvers string, inputs ...string) policies.Request {
	req, signer := requestWith(t, inputs...), signers(caller)[0]
	req.Caller, req.CallerKey, req.Approvers = signer.ID, signer.Key, signers(approvers)
	return req
}

func TestApprovalsCountPersons(t *testing.T) {
	for _, c := range []struct {
		name, group, caller, approvers string
		approved                       int
	}{
		{"nobody", "sre", "bob", "", 0},
		{"two members", "sre", "bob", "ann cat", 2},
		{"a stranger", "sre", "bob", "ann eve", 1},
		{"one member twice", "sre", "bob", "ann ann", 1},
		{"the caller", "sre", "bob", "bob ann", 1},
		{"the caller's name with another key", "sre", "bob", "bob:eve", 0},
		{"the caller's name in another case", "sre", "bob", "Bob", 0},
		{"the caller's key under another name", "sre", "bob", "ann:bob", 0},
		{"two certificates for one key", "sre", "bob", "ann cat:ann", 1},
		{"two keys under one name", "sre", "bob", "ann ann:eve", 1},
		{"two who are linked by a third", "sre", "bob", "ann cat ann:cat", 1},
		{"an approver without a key", "sre", "bob", "ann: cat", 1},
		{"members by key", "pinned", "eve", "x:ann y:bob", 2},
		{"a member's name without the key", "pinned", "eve", "ann:x bob", 1},
	} {
		store := storeWithTeam(t, "allow with 2 of "+c.group+"|*|*|*\nallow|*|*|*")
		got := store.Decide(signedRequest(t, c.caller, c.approvers))
		want := policies.Needs{Approvals: 2, Approved: c.approved, Group: c.group}
		if c.approved == 2 {
			want = policies.Needs{}
		}
		if got.Allowed != (c.approved == 2) || got.Needs != want || got.Line != 1 {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestApprovalsNeverExceedTheNamesOrTheKeys(t *testing.T) {
	store := storeWithTeam(t, "allow with 16 of sre|*|*|*")
	names := []string{"ann", "bob", "cat", "dan"}
	property := func(picks []uint8) bool {
		var words []string
		seenNames, seenKeys := map[string]bool{"bob": true}, map[string]bool{"0": true}
		for _, pick := range picks[:min(len(picks), 4)] {
			name, key := names[pick%4], strconv.Itoa(int(pick/4%5))
			words, seenNames[name], seenKeys[key] = append(words, name+":"+key), true, true
		}
		approved := func() int {
			return store.Decide(signedRequest(t, "bob:0", strings.Join(words, " "))).Needs.Approved
		}
		count := approved()
		if len(words) > 0 {
			words = append(words[1:], words[0], words[0])
		}
		return count < len(seenNames) && count < len(seenKeys) && count == approved()
	}
	must(t, quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1)), MaxCount: 300}))
}

func TestRequirements(t *testing.T) {
	const (
		allowed  = "allowed"
		needsOne = "x.policy:1, which needs the approval of 1 member of sre other than the caller"
		orAllow  = "\nallow|*|*|*"
	)
	for _, c := range []struct {
		policy, caller, approvers, reason, inputs, want string
	}{
		{"allow with reason|*|*|*", "bob", "", "INC-1", "", allowed},
		{"allow with reason|*|*|*", "bob:", "", "INC-1", "", allowed},
		{"allow with reason|*|*|*" + orAllow, "bob", "", "", "", "which needs a reason"},
		{"allow with reason|*|*|*", "bob", "", " \t.\u200b\u3164\u2800", "", "which needs a reason"},
		{"Allow  With Reason AND 1 Of sre |*|*|*", "bob", "ann", "x", "", allowed},
		{"allow with 1 of sre and reason|*|*|*", "bob", "ann", "", "", "which needs a reason"},
		{"allow with 2 of sre and reason|*|*|*", "bob", "ann", "", "",
			"needs a reason and the approval of 2 members of sre other than the caller, and has 1"},
		{"allow with 1 of sre|*|*|*", "bob", "", "", "noop=true", needsOne},
		{"allow with 1 of sre|*|*|*", "bob:", "ann", "", "", "need the native protocol and x509 or sshkey"},
		{"allow with 1 of nobody|*|*|*" + orAllow, "bob", "ann", "", "", "there is no such group"},

		// Doubt carries no request past the rule.
		{"allow with 1 of sre|*|*|role=db" + orAllow, "bob", "", "", "", allowed},
		{"allow with 1 of sre|*|*|tier!=dev" + orAllow, "bob", "", "", "", needsOne},
		{"allow with 1 of sre|*|*|tier!=dev\npolicy default allow", "bob", "", "", "", needsOne},
		{"allow with 1 of sre|*|*|tier!=dev\nallow with reason|*|*|*", "bob", "", "x", "", needsOne},
		{"allow with 1 of sre|*|*|tier!=dev" + orAllow, "bob", "ann", "", "", allowed},
		{"allow with 1 of sre|*|*|tier!=dev", "bob", "ann", "", "", "it has no default line"},
		{"allow with 1 of sre|*|*|input('a').value=x" + orAllow, "bob", "", "", "a=y", allowed},
		{"allow with 1 of sre|*|*|input('a').value=x" + orAllow, "bob", "", "", "a=x b=y", needsOne},
		{"allow with 1 of sre|*|*|input('a').value=x" + orAllow, "bob", "", "", "a", needsOne},
		{"allow with 1 of sre|*|*|input('list').value=x" + orAllow, "bob", "", "", `list:=["y","x"]`, needsOne},
		{"allow with 1 of sre|*|*|input('a').value=x", "bob", "", "", "a=x b=y", `does not allow the input "b"`},

		// Keys name callers too.
		{"allow|pinned|*|*", "eve:ann", "", "", "", allowed},
		{"allow|pinned|*|*", "ann:eve", "", "", "", "it has no default line"},
		{"allow|key=" + keyOf("ann") + "|*|*", "ann", "", "", "", allowed},
		{"allow|key=" + keyOf("ann") + "|*|*", "ann:", "", "", "", "it has no default line"},
		{"deny|pinned|*|*" + orAllow, "eve", "", "", "", allowed},
		{"deny|pinned|*|*" + orAllow, "eve:bob", "", "", "", "x.policy:1"},
		{"deny|pinned|*|*" + orAllow, "eve:", "", "", "", "the key of this request is not known"},
		{"allow with reason|pinned|*|*" + orAllow, "eve:", "", "", "", "which needs a reason"},

		{"allow with 0 of sre|*|*|*", "bob", "", "", "", `is from 1 to 16, and not "0"`},
		{"allow with one of sre|*|*|*", "bob", "", "", "", `is from 1 to 16, and not "one"`},
		{"allow with 1 of cert=ann|*|*|*", "bob", "ann", "", "", "list the approvers in the file groups"},
		{"allow with 1 of sre and 1 of pinned|*|*|*", "bob", "ann", "", "", "and then a tab"},
		{"allow with|*|*|*", "bob", "", "", "", "and then a tab"},
		{"allow with reason and|*|*|*", "bob", "", "x", "", "and then a tab"},
		{"allow with 1 of sre * * *", "bob", "ann", "", "", "this one has spaces"},
		{"allow|with 1 of sre|*|*|*", "bob", "", "", "", `put a space between "allow" and "with", and not a tab`},
		{"allow|with|reason|*|*|*", "bob", "", "x", "", "this one has 6"},
		{"deny with reason|*|*|*", "bob", "", "", "", `only an allow rule can have "with"`},
		{"allow|key=SHA256:abc|*|*", "bob", "", "", "", "43 characters of base64"},
	} {
		req := signedRequest(t, c.caller, c.approvers, strings.Fields(c.inputs)...)
		req.Reason = c.reason
		got := storeWithTeam(t, c.policy).Decide(req)
		if got.Allowed != (c.want == allowed) || !got.Allowed && !strings.HasSuffix(got.Reason, c.want) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestRequirementsOfKillsAndSecrets(t *testing.T) {
	store := storeWithTeam(t, "allow with 1 of sre and reason|*|x/*|*")
	for _, approvers := range []string{"", "ann"} {
		req := signedRequest(t, "bob", approvers)
		req.Reason = "INC-1"
		got := store.DecideSecret(req, "x/password")
		if got.Allowed != (approvers != "") || !got.Allowed && got.Needs.Group != "sre" {
			t.Errorf("a secret that is approved by %q: got %+v", approvers, got)
		}
		got = store.DecideKill(req)
		if got.Allowed || got.Needs != (policies.Needs{}) || !strings.Contains(got.Reason, "a kill cannot be proposed") {
			t.Errorf("a kill that is approved by %q: got %+v", approvers, got)
		}
		if got := storeWithTeam(t, "allow with reason|*|x/*|*").DecideKill(req); !got.Allowed {
			t.Errorf("a kill with a reason: got %+v", got)
		}
	}
}
