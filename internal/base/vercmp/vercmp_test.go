package vercmp

import (
	"cmp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAscendingVersions(t *testing.T) {
	for scheme, list := range map[Scheme]string{
		General: "1.1.1 1.1.1t 1.1.1w v1.9 1.10 5.4.0~rc1 5.4 5.15.0-91-generic 5.15.0-107-generic 99999999999999999999",
		Dpkg:    "1.0~~ 1.0~rc1 1.0 1.0a 1.0+b1 1.0.0 1.0.1 1.0.a 3.0.2-0ubuntu1.9 3.0.2-0ubuntu1.10 3.0.11-1~deb12u2",
		RPM:     "svn9 1.0~rc1 1.0 1.0^git1 1.0.a 1.0.0 1.0.1 4.18.0-80.el8 4.18.0-513.el8",
		APK: "1.0_alpha 1.0_alpha2 1.0_beta 1.0_pre1 1.0_rc1 1.0_rc10 1.0 1.0~1f 1.0_cvs 1.0_git2 1.0_p1 1.0a 1.0.0 " +
			"1.09 1.1 1.2-r9 1.2-r10 1.10",
	} {
		versions := strings.Fields(list)
		for i, a := range versions {
			for j, b := range versions {
				if order, ok := scheme.Compare(a, b); !ok || order != cmp.Compare(i, j) {
					t.Errorf("%q: %s against %s gives %d, %v", scheme, a, b, order, ok)
				}
			}
		}
	}
}

func TestWhatTheOperandLacksIsIgnored(t *testing.T) {
	for _, c := range []struct {
		scheme         Scheme
		value, operand string
		want           int
	}{
		{General, "5.15.0-107-generic", "5.15", 0},
		{General, "5.15.0-107-generic", "5.15.0-107", 0},
		{General, "5.15.0-91-generic", "5.15.0-107", -1},
		{Dpkg, "1:3.0.11-1", "3.0.11", 0},
		{Dpkg, "1:3.0.11-1", "0:9", 1},
		{Dpkg, "9-1", "1:3", -1},
		{Dpkg, "3.0.11-1~deb12u2", "3.0.11-1", -1},
		{RPM, "1:3.0.7-27.el9", "3.0.7", 0},
		{APK, "3.1.4-r5", "3.1.4", 0},
	} {
		if order, ok := c.scheme.Compare(c.value, c.operand); !ok || order != c.want {
			t.Errorf("%+v: got %d, %v", c, order, ok)
		}
	}
}

func schemes() []Scheme { return []Scheme{General, Dpkg, RPM, APK} }

func TestOtherTextHasNoOrder(t *testing.T) {
	for _, scheme := range schemes() {
		for _, text := range []string{"", "absent", "1:", "v", "2024-01-15 10:00:00", "1.0é"} {
			if _, ok := scheme.Compare(text, "1"); ok {
				t.Errorf("%q orders %q", scheme, text)
			}
		}
	}
}

// wholeVersions generates versions that have every part, so that none is ignored. It uses
// few characters, so that many pairs differ late or not at all.
func wholeVersions(scheme Scheme) *rapid.Generator[string] {
	return rapid.StringMatching(map[Scheme]string{
		General: `1:[01][01.a~+]{0,4}-[01a~]{1,2}`,
		Dpkg:    `1:[01][019.aZ~+-]{0,4}-[01a~.+]{1,3}`,
		RPM:     `1:[01][019.aZ~^+_]{0,4}-[01a~^.]{1,3}`,
		APK:     `1(\.[01]{1,2}){0,2}[ab]?(_(rc|p|git)[12]?){0,2}(~[1a])?-r[01]`,
	}[scheme])
}

func TestOrderIsTotal(t *testing.T) {
	for _, scheme := range schemes() {
		generator := wholeVersions(scheme)
		for seed := range 500 {
			a, b, c := generator.Example(3*seed), generator.Example(3*seed+1), generator.Example(3*seed+2)
			ab, ok := scheme.Compare(a, b)
			ba, _ := scheme.Compare(b, a)
			bc, _ := scheme.Compare(b, c)
			ac, _ := scheme.Compare(a, c)
			if !ok || ab != -ba || ab == bc && ac != ab || ab == 0 && ac != bc {
				t.Fatalf("%q: %s %s %s: ab %d, ba %d, bc %d, ac %d", scheme, a, b, c, ab, ba, bc, ac)
			}
		}
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("1:3.0.11-1~deb12u2", "3.0^a")
	f.Add("1.02b_rc1~ab-r3", "v1.2")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, scheme := range schemes() {
			if order, ok := scheme.Compare(a, a); order != 0 || ok != scheme.Valid(a) {
				t.Fatalf("%q: %q against itself gives %d, %v", scheme, a, order, ok)
			}
			ab, _ := scheme.Compare(a, b)
			ba, _ := scheme.Compare(b, a)
			if !strings.ContainsAny(a+b, ":-") && ab != -ba {
				t.Fatalf("%q: %q and %q give %d and %d", scheme, a, b, ab, ba)
			}
		}
	})
}
