//go:build integration

package vercmp

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestAgreesWithDpkg(t *testing.T) {
	generator := wholeVersions(Dpkg)
	for seed := range 400 {
		a, b := generator.Example(2*seed), generator.Example(2*seed+1)
		order, _ := Dpkg.Compare(a, b)
		relation := []string{"lt", "eq", "gt"}[order+1]
		if out, err := exec.Command("dpkg", "--compare-versions", a, relation, b).CombinedOutput(); err != nil {
			t.Fatalf("dpkg denies %s %s %s: %v %s", a, relation, b, err, out)
		}
	}
}

func TestAgreesWithRPM(t *testing.T) {
	const pairs = 2000
	generator := wholeVersions(RPM)
	var versions, args []string
	for seed := range pairs {
		a, b := generator.Example(2*seed), generator.Example(2*seed+1)
		versions = append(versions, a, b)
		args = append(args, "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp('%s', '%s'))}", a, b))
	}
	out, err := exec.Command("rpm", args...).Output()
	answers := strings.Fields(string(out))
	if err != nil || len(answers) != pairs {
		t.Fatalf("rpm gave %d answers: %v", len(answers), err)
	}
	for i, want := range answers {
		a, b := versions[2*i], versions[2*i+1]
		if order, _ := RPM.Compare(a, b); strconv.Itoa(order) != want {
			t.Errorf("%s against %s gives %d, and rpm says %s", a, b, order, want)
		}
	}
}
